"""Convert a fitted `MixedNB` to and from JSON values and plain arrays."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from spamnb.table_io.schema import Schema
from spamnb.tabular.binned import Binned
from spamnb.tabular.categorical import Categorical
from spamnb.tabular.column_model import ColumnModel, WeightedLabels
from spamnb.tabular.columns import Categories
from spamnb.tabular.gaussian import Gaussian
from spamnb.tabular.interactions import Interaction
from spamnb.tabular.numeric import Numeric
from spamnb.tabular.text import Text
from spamnb.tabular.weighting import RowSample, Weighting

_COLUMN_TYPES = {
    column_type.__name__.lower(): column_type
    for column_type in (Categorical, Gaussian, Binned, Numeric)
}


def export_model(parameters: dict[str, Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the saved state of an estimator that has these `parameters` and `attributes`."""
    if isinstance(kinds := parameters["kinds"], Mapping):
        parameters = parameters | {"kinds": list(kinds.items())}  # a JSON key cannot be an index
    classes, class_count = attributes["classes_"], attributes["class_count_"]
    columns, schema, sample = attributes["columns_"], attributes["schema_"], attributes["_sample"]
    return {
        "settings": parameters,
        "messages": dict(zip(map(str, classes), map(round, class_count), strict=True)),
        "classes": classes.tolist(),
        "class_count": class_count,
        "feature_names": list(attributes.get("feature_names_in_", ())),
        "columns": list(map(export_column, columns)),
        "scales": list(attributes["scales_"].items()),
        "schema": schema and vars(schema),
        "weighting": attributes["_weighting"],
        "sample": sample and _export_sample(sample, columns),
    }


def import_model(state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the parameters and the attributes that `export_model` was given."""
    parameters, weighting = state["settings"], None
    if isinstance(parameters.get("kinds"), list):
        parameters["kinds"] = dict(parameters["kinds"])
    if state["weighting"]:
        weights, biases, interactions = state["weighting"]
        weighting = Weighting(weights, biases, [Interaction(*fields) for fields in interactions])
    attributes = {
        "classes_": np.array(state["classes"]),
        "class_count_": state["class_count"],
        "columns_": list(map(import_column, state["columns"])),
        "n_features_in_": len(state["columns"]),
        "scales_": dict(state["scales"]),
        "schema_": state["schema"] and Schema(**state["schema"]),
        "_weighting": weighting,
        "_weighted_total": state["class_count"].sum(),
        "_sample": state["sample"] and _import_sample(state["sample"]),
    }
    if state["feature_names"]:
        attributes["feature_names_in_"] = np.array(state["feature_names"], dtype=object)
    return parameters, attributes


def export_column(model: Any) -> list[Any] | None:
    """Return the name of the type of `model`, and its fields."""
    if model is None:
        return None
    if isinstance(model, Text):
        return ["text", model.export_state()]
    state = {field.name: getattr(model, field.name) for field in fields(model)}
    if isinstance(model, Numeric):
        state["gaussian"] = export_column(model.gaussian)
    if isinstance(model, Categorical | Numeric):
        counts = model.counts
        state["counts"] = [counts.data, counts.indices, counts.indptr, counts.shape]
    return [type(model).__name__.lower(), state]


def import_column(saved: list[Any] | None) -> ColumnModel | None:
    if saved is None:
        return None
    type_name, state = saved
    if type_name == "text":
        return Text.from_state(state)
    if type_name == "numeric":
        state["gaussian"] = import_column(state["gaussian"])
    if type_name in ("categorical", "numeric"):
        *arrays, shape = state["counts"]
        state["counts"] = sparse.csc_array(tuple(arrays), tuple(shape))
    model: ColumnModel = _COLUMN_TYPES[type_name](**state)
    return model


def _export_sample(sample: RowSample, models: list[ColumnModel | None]) -> dict[str, Any]:
    columns = [
        model.convert_cells(column) if model else np.full(len(column), np.nan)
        for model, column in zip(models, sample.columns, strict=True)
    ]
    return vars(sample) | {"columns": columns}


def _import_sample(state: dict[str, Any]) -> RowSample:
    columns = []
    for cells in state["columns"]:
        if isinstance(cells, list):
            codes, values = Categories(*cells)
            cells = np.array([*values, None], dtype=object)[codes]
        columns.append(pd.Series(cells))
    state |= {"columns": columns, "labels": WeightedLabels(*state["labels"])}
    return RowSample(**state)
