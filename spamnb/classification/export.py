"""Verdicts as JSON objects and as the rows of a table."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from spamnb.classification.classifier import ClassifiedMessage
from spamnb.results import Verdict
lazy from spamnb.table_io.table import TABLE_SUFFIXES, Table
lazy from spamnb.table_io.writing import append_columns, validate_output_path

PROBABILITY_DIGITS = 4


class OutputTable(NamedTuple):
    names: Sequence[str]
    rows: Iterable[Sequence[object]]


def validate_destination(path: Path, sources: Sequence[str]) -> None:
    """Refuse a `path` that is a model, one of `sources`, or possibly mail inside one of them."""
    may_be_mail = path.suffix.lower() not in TABLE_SUFFIXES
    is_inside = any(path.resolve().is_relative_to(os.path.realpath(source)) for source in sources)
    validate_output_path(path, [path] if may_be_mail and is_inside else sources)


def build_json_fields(name: str, verdict: Verdict) -> dict[str, object]:
    fields = {"source": name, **verdict._asdict()}
    if verdict.probabilities is None:
        del fields["probabilities"]
    return fields


def build_mail_table(
    messages: Iterable[ClassifiedMessage], top_count: int, has_moves: bool
) -> OutputTable:
    """Return one row per message, lazily."""
    names = ["source", *_list_verdict_names(top_count), "score", "sender", "subject", "reasons"]
    rows = (
        [
            name,
            *_list_verdict_cells(verdict, top_count),
            round(verdict.score, PROBABILITY_DIGITS),
            sender,
            verdict.subject,
            "; ".join(verdict.reasons),
            *[moved_to] * has_moves,
        ]
        for name, verdict, sender, moved_to in messages
    )
    return OutputTable(names + ["moved_to"] * has_moves, rows)


def build_text_table(
    table: Table, verdicts: Iterable[Verdict], top_count: int, labels: Sequence[str]
) -> OutputTable:
    """Return the rows of `table` with their verdicts; if there are `labels`, only those rows."""
    names = _list_verdict_names(top_count)
    cells = [_list_verdict_cells(verdict, top_count) for verdict in verdicts]
    columns = {name: [row[index] for row in cells] for index, name in enumerate(names)}
    all_names, rows = append_columns(table, columns)
    label_index = len(table.names)
    return OutputTable(all_names, (row for row in rows if not labels or row[label_index] in labels))


def _list_verdict_names(top_count: int) -> list[str]:
    runners_up = ((f"label {rank}", f"probability {rank}") for rank in range(2, top_count + 1))
    return ["label", "probability", *chain.from_iterable(runners_up)]


def _list_verdict_cells(verdict: Verdict, top_count: int) -> list[object]:
    cells: list[object] = [verdict.label, round(verdict.probability, PROBABILITY_DIGITS)]
    for label, probability in islice((verdict.probabilities or {}).items(), 1, top_count):
        cells += label, round(probability, PROBABILITY_DIGITS)
    return cells
