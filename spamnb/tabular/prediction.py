"""Apply a saved `MixedNB` to a table file: predict its rows, or explain one."""

from collections.abc import Iterator
from itertools import tee
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spamnb.errors import InputError
from spamnb.table_io.conversion import convert_features
from spamnb.table_io.schema import Scale, Schema
from spamnb.table_io.source import TableSource
from spamnb.table_io.table import Table
from spamnb.table_io.writing import append_columns, validate_output_path, write_table
from spamnb.tabular.categorical import Categorical
from spamnb.tabular.interactions import format_interaction
from spamnb.tabular.mixed import MAX_BATCH_SCORE_COUNT, MixedNB
from spamnb.tabular.text import Text


class Prediction(NamedTuple):
    label: str
    probabilities: dict[str, float]


class Factor(NamedTuple):
    column: str
    value: float | str | None
    factors: dict[str, float]  # by label, raised to `weight`
    weight: float
    words: list[str]  # of a text: its strongest features for the predicted label


class RowExplanation(NamedTuple):
    prediction: Prediction
    factors: list[Factor]  # the prior, each column, then each interaction
    log_products: list[float]


def get_schema(model: MixedNB) -> Schema:
    """Return the schema that `table fit` saved, or derive one for a model from the library."""
    if model.schema_:
        return model.schema_
    names = [name if isinstance(name, str) else f"column {name + 1}" for name in model.kinds_]
    target = f"column {len(names) + 1}"
    schema = Schema([*names, target], target)
    for index, (name, column) in enumerate(zip(names, model.columns_, strict=True)):
        if isinstance(column, Categorical):
            has_booleans = not {"0", "1"}.isdisjoint(column.values)
            schema.categories[name] = column.values + ["False", "True"] * has_booleans
        elif column is None or isinstance(column, Text):
            schema.texts.append(name)
        else:
            schema.units[name] = ""
            schema.scales[name] = model.scales_.get(index, Scale.FRACTIONS)
    return schema


class TablePredictor:
    """The model at `location`, and the rows of `source` converted for it."""

    def __init__(self, source: TableSource, location: str) -> None:
        self._model = MixedNB.load(location)
        self._labels = list(map(str, self._model.classes_))
        schema = get_schema(self._model)
        with source.open_table(schema.features) as table:
            frame = convert_features(table, schema, source.has_header, source.decimal)
        self._table: Table = table
        self._names = schema.features
        self._frame = frame.set_axis(list(self._model.kinds_), axis=1)

    def iterate_predictions(self) -> Iterator[Prediction]:
        """Yield each row's prediction. Only one batch of probabilities is in memory."""
        batch_size = max(1, MAX_BATCH_SCORE_COUNT // len(self._labels))
        for start in range(0, len(self._frame), batch_size):
            yield from self._predict_rows(self._frame.iloc[start : start + batch_size])

    def write_predictions(self, path: Path) -> int:
        """Write the table with the predictions appended, and return its row count."""
        validate_output_path(path, [self._table.path])
        names = ["prediction", *(f"P({label})" for label in self._labels)]
        rows = (
            [label, *probabilities.values()] for label, probabilities in self.iterate_predictions()
        )
        streams = enumerate(tee(rows, len(names)))
        columns = {names[index]: map(itemgetter(index), stream) for index, stream in streams}
        write_table(path, *append_columns(self._table, columns))
        return len(self._frame)

    def explain_row(self, row_number: int) -> RowExplanation:
        """Explain the row `row_number`, counted from 1."""
        if row_number > len(self._frame):
            raise InputError(f"--row is {row_number}, but the table has {len(self._frame):,} rows")
        model, row = self._model, self._frame.iloc[[row_number - 1]]
        [prediction] = self._predict_rows(row)
        class_index = self._labels.index(prediction.label)
        by_label = [
            dict(zip(self._labels, factors, strict=False))  # omits the column "weight"
            for factors in model.explain(row).to_numpy().tolist()
        ]
        factors = [Factor("prior", None, by_label[0], 1.0, [])]
        for index, weight in enumerate(model.weights_.values()):
            column, value = model.columns_[index], _convert_to_json(row.iloc[0, index])
            words = []
            if isinstance(column, Text) and value is not None:
                words = column.find_top_features(value, class_index)
            factors.append(Factor(self._names[index], value, by_label[index + 1], weight, words))
        columns = dict(zip(model.kinds_, factors[1:], strict=True))
        for keys, joint_factors in zip(model.interactions_, by_label[len(factors) :], strict=True):
            parts = [columns[key] for key in keys]
            name = format_interaction(part.column for part in parts)
            value = format_interaction(
                "?" if part.value is None else str(part.value).removesuffix(".0") for part in parts
            )
            factors.append(Factor(name, value, joint_factors, 1.0, []))
        return RowExplanation(prediction, factors, model.predict_joint_log_proba(row)[0].tolist())

    def _predict_rows(self, frame: pd.DataFrame) -> Iterator[Prediction]:
        log_posterior = self._model.predict_log_proba(frame)
        labels = self._model.decide_classes(log_posterior).tolist()
        for label, probabilities in zip(labels, np.exp(log_posterior).tolist(), strict=True):
            yield Prediction(str(label), dict(zip(self._labels, probabilities, strict=True)))


def _convert_to_json(value: Any) -> Any:
    if pd.isna(value):
        return None
    return float(value) if isinstance(value, float) else str(value)
