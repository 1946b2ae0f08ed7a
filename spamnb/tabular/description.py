"""The parameters of a fitted `MixedNB` as JSON values, for `table fit` and `table show`."""

from typing import Any

import pandas as pd

from spamnb.errors import InputError
from spamnb.tabular.categorical import Categorical
from spamnb.tabular.columns import format_category
from spamnb.tabular.interactions import format_interaction
from spamnb.tabular.mixed import MixedNB
from spamnb.tabular.prediction import get_schema

MAX_PROBABILITY_COUNT = 2_000_000


def summarize_model(model: MixedNB) -> dict[str, Any]:
    """Return the target, the row counts, and each column's kind and weight."""
    schema, labels = get_schema(model), map(str, model.classes_)
    return {
        "target": schema.target if model.schema_ else None,
        "rows": round(model.class_count_.sum()),
        "labels": dict(zip(labels, map(round, model.class_count_), strict=True)),
        "columns": dict(zip(schema.features, model.kinds_.values(), strict=True)),
        "weights": dict(zip(schema.features, model.weights_.values(), strict=True)),
    }


def describe_model(model: MixedNB) -> dict[str, Any]:
    """Return the summary, the priors and biases, and each column's and interaction's parameters."""
    value_count = sum(
        len(column.values) for column in model.columns_ if isinstance(column, Categorical)
    )
    if value_count * len(model.classes_) > MAX_PROBABILITY_COUNT:
        raise InputError(
            f"the model has {value_count:,} categories and {len(model.classes_):,} labels, which "
            f"exceeds the limit of {MAX_PROBABILITY_COUNT:,} probabilities; use `table explain`"
        )
    summary, schema = summarize_model(model), get_schema(model)
    names = dict(zip(model.kinds_, schema.features, strict=True))

    def convert_frame(frame: pd.DataFrame, row_names: dict[Any, str]) -> Any:
        return frame.rename(index=row_names, columns=str).to_dict("index")

    def get_spellings(key: Any) -> dict[str, str]:
        categories = schema.categories.get(names[key], []) if model.schema_ else []
        return {format_category(category): category for category in categories}

    probabilities = {
        names[key]: convert_frame(frame, get_spellings(key))
        for key, frame in model.conditional_probabilities_.items()
    }
    interactions = {}
    for keys, frame in model.interactions_.items():
        spellings = list(map(get_spellings, keys))
        joint_values = [
            format_interaction(map(dict.get, spellings, values, values, strict=True))
            for values in frame.index
        ]
        name = format_interaction(names[key] for key in keys)
        interactions[name] = convert_frame(frame.set_axis(joint_values), {})
    return summary | {
        "priors": dict(zip(summary["labels"], model.class_prior_.tolist(), strict=True)),
        "biases": dict(zip(summary["labels"], model.class_bias_.tolist(), strict=True)),
        "probabilities": probabilities,
        "interactions": interactions,
        "means": convert_frame(model.means_, names),
        "standard_deviations": convert_frame(model.standard_deviations_, names),
        "units": {name: unit for name, unit in schema.units.items() if unit},
    }
