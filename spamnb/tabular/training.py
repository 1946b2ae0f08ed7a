"""Fit a `MixedNB` on a table file."""

from sklearn.base import clone

from spamnb.table_io.conversion import LabelledFrame
from spamnb.table_io.inference import ColumnOptions, infer_labelled_frame
from spamnb.table_io.source import TableSource
from spamnb.tabular.mixed import MixedNB


def read_training_table(source: TableSource, options: ColumnOptions) -> LabelledFrame:
    with source.open_table(filter(None, [options.target, *options.text])) as table:
        return infer_labelled_frame(table, options, source.decimal)


def fit_labelled_frame(estimator: MixedNB, data: LabelledFrame) -> MixedNB:
    """Return a fitted copy of `estimator`, which reads later tables under `data.schema`."""
    model: MixedNB = clone(estimator).set_params(kinds=dict.fromkeys(data.schema.texts, "text"))
    model.fit(data.frame, data.labels)
    model.schema_ = data.schema
    return model


def fit_table(
    source: TableSource, options: ColumnOptions, estimator: MixedNB, location: str
) -> MixedNB:
    """Fit a copy of `estimator` on `source`, and save it at `location`."""
    model = fit_labelled_frame(estimator, read_training_table(source, options))
    model.save(location)
    return model
