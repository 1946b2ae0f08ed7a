"""The estimator: a prior, times one weighted factor for each column."""

from collections.abc import Iterator
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from spamnb.arrays import Floats, Integers
from spamnb.base_estimator import (
    BaseNaiveBayes,
    Labels,
    expand_class_axis,
    merge_classes,
    validate_alpha,
    validate_labels,
    validate_sample_weights,
)
from spamnb.errors import InputError
from spamnb.naive_bayes.smoothing import compute_log_likelihood
from spamnb.storage.state import load_state, save_state
from spamnb.table_io.conversion import convert_string_columns
from spamnb.table_io.schema import Scale, Schema
from spamnb.tabular.binned import Binned
from spamnb.tabular.categorical import Categorical
from spamnb.tabular.column_model import ColumnModel, Smoothing, WeightedLabels
from spamnb.tabular.columns import infer_scale, split_columns
from spamnb.tabular.gaussian import Gaussian
from spamnb.tabular.interactions import Interaction, format_interaction
from spamnb.tabular.kinds import Kinds, create_column_model, resolve_kinds, validate_kinds
from spamnb.tabular.migrations import migrate_format_1
from spamnb.tabular.numeric import Numeric
from spamnb.tabular.saving import export_model, import_model
from spamnb.tabular.weighting import RowSample, Weighting, clip_log_factors, fit_weighting

MODEL_KIND = "table"
# Prediction scores at most this many pairs of a row and a class at once.
MAX_BATCH_SCORE_COUNT = 1_000_000
# After `partial_fit`, the weights are fitted again once the table has grown by this factor.
REFIT_GROWTH_FACTOR = 1.01


class MixedNB(BaseNaiveBayes):
    """Naive Bayes for a table of categories, numbers and texts, which may have missing cells.

    alpha: the Laplace smoothing of categories and bins; 0 for none.
    numeric: "gaussian", "binned", or "auto" for whichever fits each numeric column better.
    kinds: "categorical", "numeric", "gaussian", "binned" or "text" for every column, or a dict
        that gives one for some columns, by name or index. The others are inferred.
    weights: "auto" gives each column an exponent, and dependent categorical columns a joint
        factor, where the data shows a gain; None is plain naive Bayes.
    ddof: a variance divides by n - ddof.
    prior_alpha: the Laplace smoothing of the prior.
    costs: costs[i][j] is the cost of predicting class j when the true class is i.

    >>> melons = pd.DataFrame({"sound": ["dull", "dull", "crisp", "crisp"], "kg": [4, 5, 2, 3]})
    >>> model = MixedNB().fit(melons, ["ripe", "ripe", "unripe", "unripe"])
    >>> model.kinds_
    {'sound': 'categorical', 'kg': 'gaussian'}
    >>> model.predict_proba(pd.DataFrame({"sound": ["dull"], "kg": [None]}))
    array([[0.75, 0.25]])
    """

    columns_: list[ColumnModel | None]  # None for a column that has had no value yet
    class_count_: Floats
    schema_: Schema | None  # how `spamnb table fit` read its file
    scales_: dict[int, Scale]  # of the numeric columns, by index
    _sample: RowSample | None
    _weighting: Weighting | None
    _weighted_total: float  # the sum of `class_count_` when `_weighting` was fitted

    def __init__(
        self,
        alpha: float = 1.0,
        numeric: str = "auto",
        *,
        kinds: Kinds = None,
        weights: str | None = "auto",
        ddof: float = 1,
        prior_alpha: float = 0.0,
        costs: ArrayLike | None = None,
    ) -> None:
        self.alpha = alpha
        self.numeric = numeric
        self.kinds = kinds
        self.weights = weights
        self.ddof = ddof
        self.prior_alpha = prior_alpha
        self.costs = costs

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from these rows alone. A weight counts as that many copies of its row."""
        fitted = clone(self).partial_fit(X, y, sample_weight=sample_weight)
        fitted._get_weighting()
        fitted._sample = None  # the model retains no training row
        # Copied only now, so that an invalid table leaves the model unchanged.
        self.__dict__.pop("feature_names_in_", None)
        parameters = self.get_params(deep=False)
        self.__dict__.update(item for item in vars(fitted).items() if item[0] not in parameters)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn more rows, in any order. Classes and categories may be new."""
        self._validate_parameters()
        known_classes = getattr(self, "classes_", None)
        columns = self._split_columns(X, reset=known_classes is None)
        codes, batch_classes = pd.factorize(validate_labels(y, len(columns[0])))
        weights = validate_sample_weights(sample_weight, len(codes))
        all_classes, known_indices = merge_classes(known_classes, batch_classes, classes)
        class_indices = np.searchsorted(all_classes, batch_classes)[codes]
        labels = WeightedLabels(class_indices, weights, len(all_classes))
        if not weights.all():
            columns = [column[weights > 0] for column in columns]
            labels = labels.select_rows(weights > 0)
        if known_classes is None:
            self._reset_state(len(columns))
        models = [
            model or create_column_model(column, kind, self.numeric, labels.class_count)
            for model, column, kind in zip(
                self.columns_, columns, resolve_kinds(self.kinds, columns), strict=True
            )
        ]
        cells = [
            model and model.convert_cells(column)
            for model, column in zip(models, columns, strict=True)
        ]
        # Nothing below can fail, so an invalid batch leaves the model unchanged.
        if len(all_classes) > len(self.class_count_):
            self._expand_classes(known_indices, len(all_classes))
        for index, model in enumerate(models):
            if model:
                model.add_rows(cells[index], labels)
            if model is not self.columns_[index] and isinstance(model, Gaussian | Numeric):
                self.scales_[index] = infer_scale(columns[index])
            if isinstance(cells[index], np.ndarray):  # dates are sampled as they are saved
                columns[index] = pd.Series(cells[index], copy=False)
        if self.weights is not None:
            self._sample = self._sample or RowSample.from_class_count(labels.class_count)
            self._sample.add_rows(columns, labels)
        self.class_count_ = self.class_count_ + labels.sum_by_class(labels.weights)
        self.columns_, self.classes_ = models, all_classes
        return self

    def predict_joint_log_proba(self, X: Any) -> Floats:
        """Return log P(class) + bias + Σ weight · log P(cell | class): the log of each product."""
        return np.concatenate(list(self._iterate_joint_log_proba(X)))

    def predict(self, X: Any) -> Labels:
        """Return the most probable class or, with `costs`, the class of least expected cost."""
        return np.concatenate(list(map(self.decide_classes, self._iterate_joint_log_proba(X))))

    def explain(self, X: Any, row: int = 0) -> pd.DataFrame:
        """Return one row's factors by class: the prior and each column. A skipped cell has 1.

        In a weighted model, each factor is already raised to its weight, the prior includes the
        bias, each interaction has a row, and a last column "weight" has the weights.
        """
        columns = [column.iloc[[row]] for column in self._split_columns(X, reset=False)]
        log_factors = np.array([factors[:, 0] for factors in self._iterate_log_factors(columns)])
        interaction_names = list(map(format_interaction, self._get_interactions()))
        names = ["prior", *self.kinds_, *interaction_names]
        factors = pd.DataFrame(np.exp(log_factors), names, self.classes_)
        if weighting := self._get_weighting():
            weights = [1, *weighting.weights, *[1] * len(interaction_names)]
            factors.insert(len(self.classes_), "weight", weights, allow_duplicates=True)
        return factors

    @property
    def kinds_(self) -> dict[Any, str]:
        """Each column's model: "categorical", "gaussian", "binned", "text", or "empty" so far."""
        return {
            name: model.kind if model else "empty" for name, model in self._get_models().items()
        }

    @property
    def weights_(self) -> dict[Any, float]:
        """The exponent of each column's factor. All are 1 in plain naive Bayes."""
        names, weighting = list(self._get_models()), self._get_weighting()
        weights = weighting.weights if weighting else np.ones(len(names))
        return dict(zip(names, weights.tolist(), strict=True))

    @property
    def interactions_(self) -> dict[tuple[Any, ...], pd.DataFrame]:
        """For each group of columns that has a joint factor: one row per joint value."""
        return {
            names: interaction.compute_factors().set_axis(self.classes_, axis=1).rename_axis(names)
            for names, interaction in self._get_interactions().items()
        }

    @property
    def class_bias_(self) -> Floats:
        """What a weighted model adds to the log of each class's prior."""
        self._require_fitted()
        weighting = self._get_weighting()
        return weighting.biases if weighting else np.zeros(len(self.classes_))

    @property
    def class_prior_(self) -> Floats:
        """P(class), in the order of `classes_`."""
        self._require_fitted()
        return np.exp(self._compute_log_prior())

    @property
    def conditional_probabilities_(self) -> dict[Any, pd.DataFrame]:
        """P(value | class) for each categorical or binned column, with one row per value."""
        return {
            name: model.compute_probabilities(self._smoothing).set_axis(self.classes_, axis=1)
            for name, model in self._get_models().items()
            if isinstance(model, Categorical | Binned)
        }

    @property
    def means_(self) -> pd.DataFrame:
        """The mean of each Gaussian column (row) in each class (column)."""
        return self._tabulate_gaussian_parameter(0)

    @property
    def standard_deviations_(self) -> pd.DataFrame:
        """The standard deviation of each Gaussian column (row) in each class (column)."""
        return self._tabulate_gaussian_parameter(1)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which `load` and `spamnb table` read."""
        self._require_fitted()
        self._get_weighting()
        save_state(path, MODEL_KIND, export_model(self.get_params(), vars(self)))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model file that `save` or `spamnb table fit` wrote."""
        state = load_state(path, MODEL_KIND)
        state = state if "classes" in state else migrate_format_1(state)
        parameters, attributes = import_model(state)
        model = cls(**parameters)
        for name, value in attributes.items():
            setattr(model, name, value)
        return model

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "weights" not in state:  # pickled by version 0.1, which was plain naive Bayes
            self.weights = None
            if "columns_" in state:
                self._reset_state(len(state["columns_"]))
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def _smoothing(self) -> Smoothing:
        return Smoothing(validate_alpha(self.alpha), self.ddof)

    def _reset_state(self, column_count: int) -> None:
        self.columns_, self.class_count_, self.schema_ = [None] * column_count, np.zeros(0), None
        self.scales_, self._sample, self._weighting, self._weighted_total = {}, None, None, 0.0

    def _expand_classes(self, indices: Integers, class_count: int) -> None:
        for part in filter(None, [*self.columns_, self._sample]):
            part.expand_classes(indices, class_count)
        self.class_count_ = expand_class_axis(self.class_count_, indices, class_count)
        self._weighting = self._weighting and self._weighting.expand_classes(indices, class_count)
        self._weighted_total = 0

    def _get_weighting(self) -> Weighting | None:
        """Return the column weights. They are fitted on use, so that a batch only adds counts."""
        if self.weights is None:
            return None
        sample, counts = self._sample, self.class_count_
        is_stale = counts.sum() > REFIT_GROWTH_FACTOR * self._weighted_total
        if is_stale and sample and sample.is_representative(counts):
            self._weighting = fit_weighting(
                sample, self.columns_, self._smoothing, counts, self._compute_log_prior()
            )
            self._weighted_total = counts.sum()
        return self._weighting

    def _compute_log_prior(self) -> Floats:
        counts = self.class_count_
        with np.errstate(divide="ignore"):  # a class with no rows yet has probability 0
            return compute_log_likelihood(counts, counts.sum(), self.prior_alpha, len(counts))

    def _iterate_joint_log_proba(self, X: Any) -> Iterator[Floats]:
        columns = self._split_columns(X, reset=False)
        batch_size = max(1, MAX_BATCH_SCORE_COUNT // len(self.classes_))
        for start in range(0, len(columns[0]), batch_size):
            batch = [column.iloc[start : start + batch_size] for column in columns]
            joint = np.zeros((len(self.classes_), len(batch[0])))
            for log_factors in self._iterate_log_factors(batch):
                joint += log_factors
            yield joint.T

    def _iterate_log_factors(self, columns: list[pd.Series]) -> Iterator[Floats]:
        """Yield the log of the prior, and of each column's and interaction's factor, by class."""
        weighting = self._get_weighting()
        yield (self._compute_log_prior() + self.class_bias_)[:, None]
        interactions = weighting.interactions if weighting else []
        shared_indices = {index for item in interactions for index in item.column_indices}
        shared_cells = {}
        for index, (model, column) in enumerate(zip(self.columns_, columns, strict=True)):
            if model is None:
                yield np.zeros((len(self.classes_), 1))
                continue
            cells = model.convert_cells(column)
            if index in shared_indices:
                shared_cells[index] = cells
            factors = model.compute_log_factors(cells, self._smoothing)
            yield weighting.weights[index] * clip_log_factors(factors) if weighting else factors
        for interaction in interactions:
            yield interaction.compute_log_factors(shared_cells)

    def _get_interactions(self) -> dict[tuple[Any, ...], Interaction]:
        """Return each interaction by the names of its columns."""
        names, weighting = list(self._get_models()), self._get_weighting()
        return {
            tuple(names[index] for index in interaction.column_indices): interaction
            for interaction in (weighting.interactions if weighting else ())
        }

    def _get_models(self) -> dict[Any, ColumnModel | None]:
        """Return the model in use for each column, by name or else by index."""
        self._require_fitted()
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return {
            name: model.selected_model if isinstance(model, Numeric) else model
            for name, model in zip(names, self.columns_, strict=True)
        }

    def _tabulate_gaussian_parameter(self, index: int) -> pd.DataFrame:
        parameters = {
            name: model.compute_parameters(self.ddof)[index]
            for name, model in self._get_models().items()
            if isinstance(model, Gaussian)
        }
        return pd.DataFrame(parameters, self.classes_).T

    def _split_columns(self, X: Any, reset: bool) -> list[pd.Series]:
        if not reset:
            self._require_fitted()
            names = list(getattr(self, "feature_names_in_", ()))
            if names and set(names) <= set(getattr(X, "columns", ())):
                X = X[names]
        columns = split_columns(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if not reset and self.schema_:
            return convert_string_columns(columns, self.schema_)
        return columns

    def _validate_parameters(self) -> None:
        validate_alpha(self.alpha)
        for name, value in (("prior_alpha", self.prior_alpha), ("ddof", self.ddof)):
            if not isinstance(value, int | float | np.number) or not 0 <= value < np.inf:
                raise InputError(f"{name} must be a finite number, at least 0, got {value!r}")
        validate_kinds(self.kinds, self.numeric)
        if not isinstance(self.weights, str | None) or self.weights not in ("auto", None):
            raise InputError(f"weights must be 'auto' or None, got {self.weights!r}")
