"""The metrics as small tables of text, for both the terminal and the report."""

from typing import Any

TextGrid = list[list[str]]  # The first row and the first column are headings.

# A wider confusion matrix does not fit a terminal, so then only its largest errors are listed.
_MAX_MATRIX_LABELS = 8
_MAX_CONFUSED_PAIRS = 10


def build_summary_tables(metrics: dict[str, Any]) -> list[TextGrid]:
    class_rows = [
        [label, *map(_format_rate, (row["precision"], row["recall"])), f"{row['examples']:,}"]
        for label, row in metrics["classes"].items()
    ]
    tables = [
        _build_overview(metrics),
        [["label", "precision", "recall", "examples"], *class_rows],
        _build_confusion_table(metrics.get("verdicts") or metrics["confusion"]),
    ]
    if "tuning" in metrics:
        trial_rows = [
            [f"{trial['alpha']:g}", _format_rate(trial["accuracy"]), f"{trial['log_loss']:.4f}"]
            for trial in metrics["tuning"]
        ]
        tables.append([["alpha", "accuracy", "log loss"], *trial_rows])
    return tables


def _build_overview(metrics: dict[str, Any]) -> TextGrid:
    rows = [
        ["examples", f"{metrics['examples']:,}"],
        ["accuracy", _format_rate(metrics["accuracy"])],
        ["macro F1", _format_rate(metrics["macro_f1"])],
        ["log loss", f"{metrics['log_loss']:.4f}"],
    ]
    if "verdicts" in metrics:
        area = metrics["one_minus_roca_percent"]
        rows += [
            ["(1-ROCA)%", "-" if area is None else f"{area:.4f}"],
            ["ham lost", _format_rate(metrics["ham_lost"], digits=3)],
            ["spam missed", _format_rate(metrics["spam_missed"])],
            ["unsure", _format_rate(metrics["unsure"])],
            ["calibration error", f"{metrics['calibration_error']:.4f}"],
        ]
    return rows


def _build_confusion_table(counts: dict[str, dict[str, int]]) -> TextGrid:
    if len(counts) <= _MAX_MATRIX_LABELS:
        rows = [[label, *(f"{n:,}" for n in row.values())] for label, row in counts.items()]
        return [["true \\ predicted", *next(iter(counts.values()))], *rows]
    pairs = sorted(
        (-count, label, predicted_label)
        for label, row in counts.items()
        for predicted_label, count in row.items()
        if count and predicted_label != label
    )
    rows = [[*labels, f"{-count:,}"] for count, *labels in pairs[:_MAX_CONFUSED_PAIRS]]
    return [["most confused", "predicted", "examples"], *rows]


def _format_rate(rate: float | None, digits: int = 2) -> str:
    return "-" if rate is None else f"{rate:.{digits}%}"
