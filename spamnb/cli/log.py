"""Configure the log of the commands in the mail path."""

import logging
import os
import select
import sys
from contextlib import suppress
from pathlib import Path

from spamnb.cli.output import sanitize_text

WRITE_TIMEOUT_SECONDS = 1


class _LineHandler(logging.Handler):
    """Write each record in one unbuffered call, so that lines of several processes never mix."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self.descriptor = descriptor
        self.is_writable = True

    def emit(self, record: logging.LogRecord) -> None:
        # Some lines contain text from a server or a sender.
        line = f"spamnb: {sanitize_text(record.getMessage())}\n"
        # A full disk, or a pipe that is not read, loses lines but must not stop the mail.
        with suppress(OSError):
            timeout = WRITE_TIMEOUT_SECONDS if self.is_writable else 0
            self.is_writable = bool(select.select([], [self.descriptor], [], timeout)[1])
            if self.is_writable:
                os.write(self.descriptor, line.encode())


def configure_logging(path: Path | None = None) -> None:
    """Log to the end of the file at `path`, or to standard error.

    Only spamnb's logger is enabled, because a library's log may contain mail or a password.
    """
    if path is not None:
        descriptor = os.open(path.expanduser(), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    elif sys.__stderr__ is not None:
        descriptor = sys.__stderr__.fileno()
    else:
        return
    logger = logging.getLogger("spamnb")
    logger.addHandler(_LineHandler(descriptor))
    logger.setLevel(logging.INFO)
