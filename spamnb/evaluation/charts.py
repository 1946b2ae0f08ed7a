"""The report's charts, as SVG whose text stays text, so that the reader's fonts draw it."""

import io
import math
import re
import warnings
from collections.abc import Callable

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from sklearn.metrics import roc_curve

from spamnb.evaluation.result import Evaluation
from spamnb.spam.decision import DecisionThresholds

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "spamnb",  # The same data gives the same page.
    "text.parse_math": False,  # A label may hold dollar signs.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
}
_HAM_COLOR, _SPAM_COLOR, _UNSURE_COLOR = "#2166ac", "#b2182b", "#c98a00"
_MAX_LABEL_COUNT = 30
_MAX_LABEL_LENGTH = 26
_PERCENT_FORMATTER = FuncFormatter(lambda rate, _: f"{100 * rate:g}%")


def render_svg[*Arguments](draw: Callable[[Axes, *Arguments], None], *arguments: *Arguments) -> str:
    """Return the chart that `draw` draws, as an element for an HTML page."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, file = Figure(figsize=(6.4, 3)), io.StringIO()
        draw(figure.add_subplot(), *arguments)
        empty_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(file, format="svg", bbox_inches="tight", metadata=empty_metadata)
    element = file.getvalue()[file.getvalue().index("<svg") :]
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", element, count=2)


def draw_roc(axes: Axes, evaluation: Evaluation, thresholds: DecisionThresholds) -> None:
    """Both axes show error rates on log scales: on linear ones, a good filter is only a corner."""
    is_spam, scores = evaluation.is_spam, evaluation.scores
    false_positive_rates, true_positive_rates, _ = roc_curve(is_spam, scores)
    axes.plot(false_positive_rates, 1 - true_positive_rates, color="black", clip_on=False)
    for name, threshold, color in (
        ("ham threshold", thresholds.ham, _HAM_COLOR),
        ("spam threshold", thresholds.spam, _SPAM_COLOR),
    ):
        point = np.mean(scores[~is_spam] > threshold), np.mean(scores[is_spam] <= threshold)
        axes.plot(*point, "o", color=color, label=name, clip_on=False)
    _set_rate_scale(axes, "x", int(np.sum(~is_spam)))
    _set_rate_scale(axes, "y", int(np.sum(is_spam)))
    axes.set(xlabel="ham above the threshold", ylabel="spam below the threshold")
    axes.legend()


def draw_scores(axes: Axes, evaluation: Evaluation, thresholds: DecisionThresholds) -> None:
    is_spam, scores = evaluation.is_spam, evaluation.scores
    limits = [*np.percentile(scores, [1, 99]), thresholds.ham - 2, thresholds.spam + 2]
    edges = np.linspace(min(limits), max(filter(math.isfinite, limits)), 61).tolist()
    scores = scores.clip(edges[0], edges[-1])
    for name, mask, color in (("ham", ~is_spam, _HAM_COLOR), ("spam", is_spam, _SPAM_COLOR)):
        axes.hist(scores[mask], edges, color=color, alpha=0.6, label=name)
    band = thresholds.ham, min(thresholds.spam, edges[-1])
    axes.axvspan(*band, color=_UNSURE_COLOR, alpha=0.2, label="unsure", zorder=0)
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel="score (log-odds of spam)", ylabel="messages")
    axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))


def draw_learning_curve(axes: Axes, evaluation: Evaluation) -> None:
    """Each point is a rate among the messages since the previous point. The intervals double."""
    is_spam, verdicts = evaluation.is_spam, np.array(evaluation.predictions.verdict_labels)
    ends = [len(verdicts)]
    while ends[0] >= 20:
        ends.insert(0, ends[0] // 2)
    for name, flags, color in (
        ("unsure", verdicts == "unsure", _UNSURE_COLOR),
        ("likeliest label wrong", (evaluation.scores > 0) != is_spam, "black"),
        ("ham called spam", ~is_spam & (verdicts == "spam"), _SPAM_COLOR),
    ):
        rates = [interval.mean() for interval in np.split(flags, ends[:-1])]
        axes.plot(ends, rates, "o-", color=color, label=name, markersize=4, clip_on=False)
    axes.set_xscale("log")
    axes.set_xticks(ends, [f"{end:,}" for end in ends])
    _set_rate_scale(axes, "y", len(verdicts))
    axes.set(xlabel="messages learned", ylabel="fraction of messages")
    axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))


def draw_confusion(axes: Axes, counts: dict[str, dict[str, int]]) -> None:
    """Shade by the fraction of the true label. Of too many labels, keep those with most errors."""
    ranking = sorted(counts, key=lambda label: counts[label][label] - sum(counts[label].values()))
    labels = sorted(ranking[:_MAX_LABEL_COUNT])
    cells = np.array([[counts[label][predicted] for predicted in labels] for label in labels])
    fractions = cells / [[sum(counts[label].values()) or 1] for label in labels]
    axes.pcolormesh(np.sqrt(fractions), cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(cells):
        color = "white" if fractions[row, column] > 0.4 else "black"
        count = str(cells[row, column])
        axes.text(column + 0.5, row + 0.5, count, ha="center", va="center", color=color, size=8)
    ticks, names = np.arange(len(labels)) + 0.5, list(map(_truncate_label, labels))
    axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(ticks, names)
    suffix = f" (the {len(labels)} labels with most errors)" if len(counts) > len(labels) else ""
    axes.set(xlabel="predicted label", ylabel=f"true label{suffix}", ylim=(len(labels), 0))
    side_inches = 1.8 + 0.36 * len(labels)
    axes.figure.set(size_inches=(side_inches, side_inches))


def _set_rate_scale(axes: Axes, axis: str, message_count: int) -> None:
    """The scale is logarithmic down to about one message, and linear from there to zero."""
    min_rate = 10.0 ** -len(str(message_count // 10))
    getattr(axes, f"set_{axis}scale")("symlog", linthresh=min_rate, linscale=0.5)
    getattr(axes, f"set_{axis}lim")(0, 1)
    getattr(axes, f"{axis}axis").set_major_formatter(_PERCENT_FORMATTER)
    axes.minorticks_off()
    axes.grid(alpha=0.25)


def _truncate_label(label: str) -> str:
    label = "".join(character if character.isprintable() else " " for character in label)
    return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[: _MAX_LABEL_LENGTH - 1]}…"
