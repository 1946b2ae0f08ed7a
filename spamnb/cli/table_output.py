"""Print a table model's summary, parameters and explanations."""

import math
from collections.abc import Iterable
from typing import Any

from spamnb.cli.metrics import print_columns
from spamnb.cli.output import sanitize_text
lazy from spamnb.tabular.prediction import RowExplanation

# Without smoothing, a value that a class never had has a factor below this, which prints as 0.
UNDERFLOW_THRESHOLD = 1e-290
MAX_VALUE_LENGTH = 40


def print_summary(summary: dict[str, Any]) -> None:
    counts = ", ".join(f"{label} ({count:,})" for label, count in summary["labels"].items())
    lines = [f"Learned the target {summary['target']} from {summary['rows']:,} rows: {counts}"]
    kinds = summary["columns"]
    for kind in sorted(set(kinds.values())):
        lines.append(f"  {kind}: {', '.join(name for name in kinds if kinds[name] == kind)}")
    if _has_weights(summary["weights"].values()):
        lines.append("  The columns are weighted: `spamnb table show` lists the weights.")
    print(*map(sanitize_text, lines), sep="\n")


def print_parameters(description: dict[str, Any]) -> None:
    labels, is_weighted = list(description["labels"]), _has_weights(description["weights"].values())
    rows = [["", "", *labels], _format_row("rows", "", description["labels"])]
    rows.append(_format_row("prior", "", description["priors"]))
    if is_weighted:
        rows.append(_format_row("bias", "", description["biases"]))
    for name, kind in description["columns"].items():
        title = f"{name} ({unit})" if (unit := description["units"].get(name)) else name
        if kind == "gaussian":
            rows.append(_format_row(title, "mean", description["means"][name]))
            rows.append(_format_row(title, "std", description["standard_deviations"][name]))
        elif name in description["probabilities"]:
            probabilities = description["probabilities"][name].items()
            rows += [_format_row(title, value, by_label) for value, by_label in probabilities]
        else:
            rows.append([title, f"({kind})", *[""] * len(labels)])
    for name, factors in description["interactions"].items():
        rows += [_format_row(name, value, by_label) for value, by_label in factors.items()]
    print_columns(rows)
    if is_weighted:
        print()
        weights = description["weights"].items()
        print_columns([["", "weight"], *([name, f"{weight:.3f}"] for name, weight in weights)])


def print_explanation(row_number: int, explanation: RowExplanation) -> None:
    (label, probabilities), factors, log_products = explanation
    print(sanitize_text(f"Row {row_number} is {label}"))
    min_factors = [min(factor.factors[name] for factor in factors) for name in probabilities]
    rows = [
        ["", "", *probabilities],
        *(_format_row(factor.column, factor.value, factor.factors) for factor in factors),
        ["product", "", *map(_format_product, min_factors, log_products, strict=True)],
        _format_row("probability", "", probabilities),
    ]
    is_weighted = _has_weights(factor.weight for factor in factors)
    if is_weighted:
        weights = ["weight", "", *(f"{factor.weight:.3f}" for factor in factors[1:]), "", ""]
        rows = [[*row, weight] for row, weight in zip(rows, weights, strict=True)]
    print_columns(rows)
    if is_weighted:
        print("Each factor is already raised to its weight, and the prior includes the bias.")
    for factor in factors:
        if factor.words:
            print(sanitize_text(f"For {label} in {factor.column}: {' | '.join(factor.words)}"))


def _has_weights(weights: Iterable[float]) -> bool:
    return any(weight != 1 for weight in weights)


def _format_row(name: str, value: float | str | None, by_label: dict[str, float]) -> list[str]:
    return [name, _format_value(value), *map(_format_value, by_label.values())]


def _format_value(value: float | str | None) -> str:
    if isinstance(value, float):
        return "0" if 0 <= value < UNDERFLOW_THRESHOLD else f"{value:.6g}"
    text = "" if value is None else " ".join(str(value).split())
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[: MAX_VALUE_LENGTH - 3]}..."


def _format_product(min_factor: float, log_product: float) -> str:
    """Format a product from its logarithm, even if it is too small for a float."""
    if min_factor < UNDERFLOW_THRESHOLD:
        return "0"
    if abs(log_product) < 600:
        return _format_value(math.exp(log_product))
    return f"10^{log_product / math.log(10):.6g}"
