"""Standard streams that are closed or full must not change what an exit status means."""

import errno
import io
import sys
from typing import NoReturn, TextIO


class _ClosedOutput(io.TextIOBase):
    def write(self, text: str) -> NoReturn:
        raise OSError(errno.EBADF, "standard output is closed")


class _BestEffortOutput(io.TextIOBase):
    """Drops what cannot be written: a diagnostic that is lost must not fail the command."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            if self._stream is not None:
                self._stream.write(text)
                self._stream.flush()
        except OSError:
            self._stream = None
        return len(text)

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return "utf-8" if self._stream is None else self._stream.encoding


def configure_streams() -> None:
    """No file is opened: it would take the descriptor of a closed stream, and receive its data."""
    if sys.stdout is None:
        sys.stdout = _ClosedOutput()
    elif isinstance(sys.stdout, io.TextIOWrapper):
        # Files and pipes get UTF-8 in any locale; not every terminal can show Chinese.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    if sys.stderr is sys.__stderr__:
        sys.stderr = _BestEffortOutput(sys.stderr)


def flush_output() -> None:
    """Raise a write error now. Python would meet it at exit, and exit with 120."""
    try:
        sys.stdout.flush()
    except OSError:
        sys.stdout = _ClosedOutput()
        raise
