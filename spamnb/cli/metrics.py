"""Print the metrics of `evaluate` and `table evaluate`."""

from typing import Any

lazy from rich.cells import cell_len, set_cell_size

from spamnb.cli.output import format_json_line, sanitize_text
from spamnb.evaluation.summary import build_summary_tables


def print_metrics(title: str, metrics: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(format_json_line(metrics))
        return
    print(sanitize_text(title))
    for table in build_summary_tables(metrics):
        print()
        print_columns(table)


def print_columns(rows: list[list[str]]) -> None:
    """Print `rows` aligned, also where a character is two columns wide."""
    rows = [list(map(sanitize_text, cells)) for cells in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for cells in rows:
        print("  ".join(map(set_cell_size, cells, widths, strict=True)).rstrip())
