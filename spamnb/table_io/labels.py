"""Read a column of labels or categories, and report how it was interpreted."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from spamnb.table_io.normalization import canonicalize_cells, clean_cell
from spamnb.table_io.notices import format_items, format_line_numbers
from spamnb.table_io.table import Table

_LABEL_DELIMITER = re.compile(r"\s*[;,|，；、]\s*")
_LIST_ITEM = r"""(?:"[^"]*+"|'[^']*+'|-?\d[\d.]*+)"""
_LIST = re.compile(rf"\[(?:\s*+{_LIST_ITEM}\s*+,?)*+\]")


def read_labels(
    table: Table, column_index: int, known_labels: Iterable[str] = ()
) -> list[str | None]:
    """Return each row's label, in the spelling of `known_labels`, or None where it is missing."""
    name, cells = table.names[column_index], _unwrap_lists(table.get_cells(column_index))
    labels = canonicalize_cells(cells, known_labels)
    report_respellings(table, name, cells, labels)
    unlabelled_indices = [index for index, label in enumerate(labels) if label is None]
    if unlabelled_indices:
        lines = format_line_numbers([table.line_numbers[index] for index in unlabelled_indices])
        markers = sorted({clean_cell(cells[index]) for index in unlabelled_indices} - {""})
        detail = f" Read {format_items(list(map(repr, markers)))} as missing." if markers else ""
        table.notices.append(
            f"Left out the rows without a label ({len(unlabelled_indices):,}): {lines}.{detail}"
        )
    if label_list := _find_label_list(filter(None, dict.fromkeys(labels))):
        table.notices.append(
            f"{name!r} has several labels in one cell, such as {label_list!r}, and each such cell "
            "is learned as one label. To predict several labels for a row, give each label a "
            "column of yes and no, and train one model for each column."
        )
    return labels


def report_respellings(
    table: Table, name: str, cells: Sequence[str], values: Sequence[str | None]
) -> None:
    """Add a notice of the `cells` whose canonical `values` are spelled differently."""
    pairs = dict(zip(cells, values, strict=True)).items()
    changes = [
        f"{cell!r} as {value!r}" for cell, value in pairs if value and clean_cell(cell) != value
    ]
    if changes:
        table.notices.append(f"In {name!r}, read {format_items(changes)}.")


def _unwrap_lists(cells: list[str]) -> list[str]:
    """Replace each list, as JSON or Python writes one, by its items joined with ";".

    >>> _unwrap_lists(['["sport"]', "['b', 'a']", "[3]", "[]", "[draft]"])
    ['sport', 'a;b', '3', '', '[draft]']
    """
    unwrapped = {}
    for cell in set(cells):
        if _LIST.fullmatch(cell.strip()):
            items = {item.strip("\"'") for item in re.findall(_LIST_ITEM, cell)}
            unwrapped[cell] = ";".join(sorted(items))
    return [unwrapped.get(cell, cell) for cell in cells]


def _find_label_list(distinct_labels: Iterable[str]) -> str | None:
    """Return a label such as "billing;tech", all of whose parts occur in other labels too."""
    parts_by_label = {label: set(_LABEL_DELIMITER.split(label)) for label in distinct_labels}
    part_counts = Counter(part for parts in parts_by_label.values() for part in parts)
    for label, parts in parts_by_label.items():
        if len(parts) > 1 and all(part_counts[part] > 1 for part in parts):
            return label
    return None
