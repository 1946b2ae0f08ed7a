"""Evaluate `MixedNB` on the rows of a table file."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spamnb.arrays import Booleans, Floats, Integers
from spamnb.errors import InputError
from spamnb.evaluation.folds import DEFAULT_FOLD_COUNT, split_folds
from spamnb.evaluation.loop import Predictions, Schedule, Step, run_schedule
from spamnb.evaluation.metrics import compute_metrics
from spamnb.table_io.conversion import LabelledFrame, convert_labelled_frame
from spamnb.table_io.inference import ColumnOptions
from spamnb.table_io.source import TableSource
from spamnb.table_io.table import Table
from spamnb.table_io.writing import append_columns, validate_output_path, write_table
from spamnb.tabular.mixed import MixedNB
from spamnb.tabular.training import fit_labelled_frame, read_training_table

# The metrics need every tested row's probability of every label in memory.
MAX_PROBABILITY_COUNT = 20_000_000
# With fewer distinct rows, folds of distinct rows would measure nothing.
MIN_GROUP_COUNT = 10


class TableEvaluation(NamedTuple):
    """The tested rows in the file's order, each predicted by a model that did not learn it."""

    table: Table
    target: str
    labels: list[str]
    classes: list[str]
    probabilities: Floats  # One row per tested row and one column per class.
    input_paths: list[Path]

    def compute_metrics(self) -> dict[str, Any]:
        metrics = compute_metrics(self.labels, self.classes, self.probabilities)
        return {"target": self.target} | metrics

    def write_predictions(self, path: Path) -> None:
        validate_output_path(path, self.input_paths)
        columns: dict[str, Any] = {
            "prediction": [self.classes[index] for index in self.probabilities.argmax(axis=1)]
        }
        for label, probabilities in zip(self.classes, self.probabilities.T, strict=True):
            columns[f"P({label})"] = map(float, probabilities)
        write_table(path, *append_columns(self.table, columns))


class _TableLearner:
    def __init__(self, estimator: MixedNB, train: LabelledFrame, test: LabelledFrame) -> None:
        self._model, self._train, self._test = estimator, train, test

    def learn(self, indices: Integers) -> None:
        labels = [self._train.labels[index] for index in indices.tolist()]
        data = self._train._replace(frame=self._train.frame.iloc[indices], labels=labels)
        self._model = fit_labelled_frame(self._model, data)

    def predict(self, indices: Integers) -> Predictions:
        probabilities = self._model.predict_proba(self._test.frame.iloc[indices])
        return Predictions(self._model.classes_.tolist(), probabilities)


def cross_validate_table(
    source: TableSource,
    options: ColumnOptions,
    estimator: MixedNB,
    fold_count: int = DEFAULT_FOLD_COUNT,
) -> TableEvaluation:
    """Cross-validate a copy of `estimator`, with the copies of a row in one fold."""
    data = read_training_table(source, options)
    group_keys: Sequence[int] = _hash_rows(data.frame)
    if _are_repeats_natural(data, group_keys):
        group_keys = range(len(group_keys))
    elif copy_count := len(group_keys) - len(set(group_keys)):
        source.on_notice(f"Kept {copy_count:,} repeated rows in the same fold as their originals.")
    is_learned = _mark_first_repetition(list(zip(group_keys, data.labels, strict=True)))
    folds = split_folds(data.labels, group_keys, fold_count)
    schedule = Schedule([[Step(train[is_learned[train]], test)] for train, test in folds])
    return _evaluate_schedule(estimator, data, data, schedule)


def validate_on_table(
    source: TableSource, test_source: TableSource, options: ColumnOptions, estimator: MixedNB
) -> TableEvaluation:
    """Fit a copy of `estimator` on `source`, and predict the rows of `test_source`."""
    train = read_training_table(source, options)
    with test_source.open_table(train.schema.features) as table:
        test = convert_labelled_frame(
            table, train.schema, train.labels, test_source.has_header, test_source.decimal
        )
    learned_rows = set(zip(_hash_rows(train.frame), train.labels, strict=True))
    test_rows = zip(_hash_rows(test.frame), test.labels, strict=True)
    if overlap_count := sum(map(learned_rows.__contains__, test_rows)):
        source.on_notice(
            f"The tables overlap: {overlap_count:,} of the {len(test.labels):,} rows of "
            f"{test_source.path} are also in {source.path}. Copies make the figures too high."
        )
    schedule = Schedule.from_split(range(len(train.labels)), range(len(test.labels)))
    return _evaluate_schedule(estimator, train, test, schedule)


def _evaluate_schedule(
    estimator: MixedNB, train: LabelledFrame, test: LabelledFrame, schedule: Schedule
) -> TableEvaluation:
    classes = sorted(set(train.labels))
    if len(test.labels) * len(classes) > MAX_PROBABILITY_COUNT:
        raise InputError(
            f"{len(test.labels):,} rows of {len(classes):,} labels exceed the limit of "
            f"{MAX_PROBABILITY_COUNT:,} probabilities; give fewer rows with --test"
        )
    predictions = run_schedule(
        lambda: nullcontext(_TableLearner(estimator, train, test)), schedule, classes
    )
    probabilities = predictions.probabilities[np.argsort(schedule.test_indices)]
    paths = [train.table.path, test.table.path]
    return TableEvaluation(
        test.table, train.schema.target, test.labels, classes, probabilities, paths
    )


def _hash_rows(frame: pd.DataFrame) -> list[int]:
    return list(pd.util.hash_pandas_object(frame, index=False).tolist())


def _mark_first_repetition(rows: Sequence[Hashable]) -> Booleans:
    """Return a mask of one repetition of a table that is repeated n times, or else of all rows."""
    counts = Counter(rows)
    repetition_count, is_first = math.gcd(*counts.values()), np.zeros(len(rows), bool)
    for index, row in enumerate(rows):
        is_first[index] = counts[row] % repetition_count == 0
        counts[row] -= 1
    return is_first


def _are_repeats_natural(data: LabelledFrame, row_hashes: Sequence[int]) -> bool:
    """Whether the columns allow so few different rows that independent rows must be equal.

    In a table that was copied n times, even the rare rows occur n times, so the row count is
    divided by the first quartile of the rows' frequencies.
    """
    possible_count = math.prod(data.frame.nunique(dropna=False).tolist())
    if possible_count >= len(row_hashes):
        return False
    frequencies = sorted(Counter(zip(row_hashes, data.labels, strict=True)).values())
    independent_count = len(row_hashes) / frequencies[len(frequencies) // 4]
    return possible_count <= independent_count or len(set(row_hashes)) < MIN_GROUP_COUNT
