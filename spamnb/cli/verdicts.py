"""Format verdicts for `classify`, `explain` and `mislabelled`."""

import re

lazy from rich.cells import cell_len, set_cell_size

from spamnb.cli.output import LABEL_COLORS, colorize_text, sanitize_text
from spamnb.results import Verdict

STARTER_NOTICE = "This rests on the starter model alone. `spamnb train` teaches it your own mail."

_SENDER_WIDTH = 26
_SUBJECT_WIDTH = 40
_ADDRESS = re.compile(r"<([^<>]+)>\s*$")


def format_label(label: str, width: int = 6) -> str:
    return colorize_text(sanitize_text(label).ljust(width), LABEL_COLORS.get(label))


def format_verdict(name: str, verdict: Verdict, details: str = "") -> str:
    """Return the label, the probability, any `details`, and the source."""
    limit = "  (past a limit: judged on the part read)" if verdict.truncated else ""
    label = format_label(verdict.label)
    return f"{label}  {verdict.probability:.4f}  {details}{sanitize_text(name)}{limit}"


def format_runners_up(verdict: Verdict) -> str:
    """Return each of the verdict's `probabilities` that is not its label's."""
    return "".join(
        f"{format_label(label)}  {probability:.4f}  "
        for label, probability in (verdict.probabilities or {}).items()
        if label != verdict.label
    )


def format_summary(sender: str, subject: str) -> str:
    """Return two columns of fixed width. The address is shown, since anyone can use any name."""
    if not sender:
        return f"{fit_to_width(subject, _SENDER_WIDTH + 2 + _SUBJECT_WIDTH)}  "
    if match := _ADDRESS.search(sender):
        sender = match[1]
    return f"{fit_to_width(sender, _SENDER_WIDTH)}  {fit_to_width(subject, _SUBJECT_WIDTH)}  "


def fit_to_width(text: str, width: int) -> str:
    """Pad or truncate `text` to `width` terminal columns.

    >>> fit_to_width("年度培训通知", 7), fit_to_width("Hi", 4)
    ('年度培…', 'Hi  ')
    """
    text = sanitize_text(" ".join(text[: 10 * width].split()))
    return (
        set_cell_size(text, width - 1) + "…"
        if cell_len(text) > width
        else set_cell_size(text, width)
    )
