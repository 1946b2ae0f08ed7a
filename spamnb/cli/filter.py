"""`spamnb filter`: add verdict headers to a message during delivery."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from spamnb.cli import options
from spamnb.cli.output import sanitize_text
from spamnb.delivery import pipe
from spamnb.delivery.headers import remove_verdict_headers
from spamnb.errors import SpamnbError
lazy from spamnb.cli.log import configure_logging
lazy from spamnb.spam.filter import SpamFilter

USAGE_ERROR = 2


def run_command(
    model: options.Model = None,
    user: options.User = None,
    trial: options.Trial = False,
    log: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="Append a line for the verdict."),
    ] = None,
) -> None:
    """Copy a mail from standard input to standard output, adding verdict headers.

    If classification fails, the mail is still copied whole. The exit status is 0 if all of it was
    written and 75 otherwise, for any verdict.

    \b
    Example:
      spamnb filter < email.eml
    """

    def open_filter() -> SpamFilter:
        # No log by default, because getmail treats output on standard error as a failure.
        if log is not None:
            try:
                configure_logging(log)
            except OSError as error:
                _report_error(error)
        return SpamFilter(model, user=user, must_exist=model is not None)

    raise typer.Exit(pipe.filter_message(open_filter, trial, _report_error))


@contextmanager
def guard_delivery() -> Iterator[None]:
    """Copy the mail unmarked after a usage error, so that a wrong delivery rule bounces nothing."""
    # Typer fails if standard error is full, and prints to standard output if it is closed.
    error_buffer = io.StringIO()
    try:
        with redirect_stderr(error_buffer):
            yield
    except SystemExit as exit_request:
        if exit_request.code != USAGE_ERROR:
            raise
        # The message can quote a misplaced URL, which can contain a password.
        _write_to_stderr(re.sub(r"(?<=://).*", "...", error_buffer.getvalue()))
    except Exception as error:  # From an option's callback: `command` itself raises none.
        _report_error(error)
    else:
        return
    if os.isatty(0):
        sys.exit(os.EX_TEMPFAIL)
    transform = partial(remove_verdict_headers, is_trial="--trial" in sys.argv)
    sys.exit(pipe.copy_message(transform, _report_error))


def _report_error(error: BaseException) -> None:
    cause = str(error) if isinstance(error, SpamnbError | OSError) else repr(error)
    _write_to_stderr(f"spamnb: {sanitize_text(cause)}\n")


def _write_to_stderr(text: str) -> None:
    """Write unbuffered and ignore errors: a full or closed log must not fail the delivery."""
    # If descriptor 2 was closed at start-up, it may now belong to another file.
    if text and sys.__stderr__ is not None:
        with suppress(OSError):
            os.write(2, text.encode(errors="backslashreplace"))
