"""Printing: results to standard output, everything else to standard error."""

import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import NoReturn, TextIO
lazy import json

lazy import typer
lazy from rich.console import Console
lazy from rich.progress import MofNCompleteColumn, Progress

FAILURE = 3
LABEL_COLORS = {"ham": "green", "unsure": "yellow", "spam": "red"}
_PROGRESS_DELAY_SECONDS = 0.5

# Control characters, direction overrides, and the surrogates of an undecodable file name.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize_text(text: str) -> str:
    """Replace the characters of untrusted `text` that a terminal would interpret."""
    return text if text.isprintable() else _UNPRINTABLE.sub("\ufffd", text)


def format_json_line(fields: object) -> str:
    line = json.dumps(fields, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


def colorize_text(text: str, color: str | None) -> str:
    if color is None or not _is_terminal(sys.stdout) or os.environ.get("NO_COLOR"):
        return text
    return typer.style(text, fg=color)


@lru_cache(maxsize=1)  # A system call for each line of output is slow.
def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty()


def print_notice(text: str) -> None:
    print(sanitize_text(text), file=sys.stderr)


def print_error(error: Exception) -> None:
    if isinstance(error, OSError) and error.filename:
        print_notice(f"spamnb: {error.filename}: {error.strerror}")
    else:
        print_notice(f"spamnb: {getattr(error, 'strerror', None) or error}")


class ErrorReporter:
    """Prints each recoverable error, and makes the command exit with `FAILURE` at the end."""

    def __init__(self) -> None:
        self.has_errors = False

    def report(self, error: Exception) -> None:
        self.has_errors = True
        print_error(error)

    def exit(self, status: int = 0) -> NoReturn:
        raise typer.Exit(FAILURE if self.has_errors else status)


def print_counts(counts: dict[str, int], as_json: bool) -> None:
    print(
        format_json_line(counts)
        if as_json
        else ", ".join(f"{count} {name}" for name, count in counts.items())
    )


def format_bar(weight: float, max_weight: float, color: str | None, width: int = 24) -> str:
    """Return a bar of length proportional to `weight`, padded to `width` columns."""
    length = round(width * abs(weight) / max_weight) if max_weight else 0
    return colorize_text(("█" * length).ljust(width), color)


@contextmanager
def show_progress(
    title: str, total: int | None = None, is_enabled: bool = True
) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar, which a terminal shows after a short delay."""
    delay = _PROGRESS_DELAY_SECONDS if is_enabled and sys.stderr.isatty() else math.inf
    start_time = time.monotonic() + delay
    with ExitStack() as stack:
        completed_count, draw_bar = 0, None

        def advance_progress(step_count: int) -> None:
            nonlocal completed_count, draw_bar
            completed_count += step_count
            if time.monotonic() > start_time:
                draw_bar = draw_bar or _open_bar(stack, title, total)
                draw_bar(completed_count)

        yield advance_progress


def _open_bar(stack: ExitStack, title: str, total: int | None) -> Callable[[int], None]:
    # No refresh thread: worker processes may be forked while the bar is up.
    display = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    task = stack.enter_context(display).add_task(title, total=total)
    return lambda count: display.update(task, completed=count, refresh=True)
