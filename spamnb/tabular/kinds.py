"""Choose the model of each column from the parameters `kinds` and `numeric`, and from its cells."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from spamnb.errors import InputError
from spamnb.tabular.categorical import Categorical
from spamnb.tabular.column_model import ColumnModel
from spamnb.tabular.columns import convert_to_floats, infer_kind
from spamnb.tabular.numeric import create_numeric_model
from spamnb.tabular.text import Text

NUMERIC_KINDS = ("auto", "gaussian", "binned")
COLUMN_KINDS = ("categorical", "numeric", "gaussian", "binned", "text")

type Kinds = str | Mapping[Any, str] | None


def validate_kinds(kinds: Kinds, numeric: str) -> None:
    if numeric not in NUMERIC_KINDS:
        raise InputError(f"numeric must be one of {NUMERIC_KINDS}, got {numeric!r}")
    for kind in kinds.values() if isinstance(kinds, Mapping) else [kinds]:
        if kind is not None and kind not in COLUMN_KINDS:
            raise InputError(f"a column's kind must be one of {COLUMN_KINDS}, got {kind!r}")


def resolve_kinds(kinds: Kinds, columns: list[pd.Series]) -> list[str | None]:
    """Return the kind that `kinds` requests for each column, or None to infer it."""
    if not isinstance(kinds, Mapping):
        return [kinds] * len(columns)
    indices = {index: index for index in range(len(columns))}
    indices |= {column.name: index for index, column in enumerate(columns)}
    if unknown_names := [name for name in kinds if name not in indices]:
        raise InputError(f"kinds names columns that X does not have: {unknown_names}")
    kinds_by_index = {indices[name]: kind for name, kind in kinds.items()}
    return [kinds_by_index.get(index) for index in range(len(columns))]


def create_column_model(
    column: pd.Series, kind: str | None, numeric: str, class_count: int
) -> ColumnModel | None:
    """Return an empty model, or None if `column` has no value yet."""
    if pd.isna(column.iloc[0]) is True and column.isna().all():
        return None
    kind = kind or infer_kind(column)
    if kind == "categorical":
        return Categorical([], sparse.csc_array((class_count, 0)))
    if kind == "text":
        return Text(class_count)
    cells = convert_to_floats(column)
    if np.isnan(cells).all():
        return None
    return create_numeric_model(numeric if kind == "numeric" else kind, cells, class_count)
