"""Upgrade the saved state of a table model."""

from typing import Any

import numpy as np
from scipy import sparse

from spamnb.table_io.numerals import split_magnitude
from spamnb.table_io.schema import Schema
from spamnb.tabular.categorical import Categorical
from spamnb.tabular.saving import export_column


def migrate_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no weights, dense counts of categories, and 万 or k as part of a unit."""
    schema, columns = Schema(**state["schema"]), []
    for name, (kind, fields) in zip(schema.features, state["columns"], strict=True):
        if kind == "categorical":
            counts = sparse.csc_array(fields["counts"])
            columns.append(export_column(Categorical(fields["values"], counts)))
            continue
        multiplier, schema.units[name] = split_magnitude(schema.units[name])
        for field in fields.keys() & {"origin", "unit", "edges"}:
            fields[field] = fields[field] * multiplier
        columns.append([kind, fields])
    return {
        "settings": state["settings"] | {"weights": None},
        "classes": list(state["messages"]),
        "class_count": np.array(list(state["messages"].values()), dtype=float),
        "feature_names": schema.features,
        "columns": columns,
        "scales": {},
        "schema": vars(schema),
        "weighting": None,
        "sample": None,
    }
