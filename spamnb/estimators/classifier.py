"""`TextClassifier`: the topic model as a scikit-learn classifier."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from itertools import batched, compress
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from spamnb.arrays import Floats
from spamnb.base_estimator import (
    BaseNaiveBayes,
    Labels,
    merge_classes,
    validate_alpha,
    validate_sample_weights,
)
from spamnb.errors import InputError, ModelError
from spamnb.estimators import migration
from spamnb.estimators.inputs import (
    format_dictionary,
    get_label_name,
    set_text_input_tags,
    validate_optional_labels,
    validate_texts,
)
from spamnb.estimators.ranking import rank_features
from spamnb.estimators.saving import decode_labels
from spamnb.models.view import Settings
from spamnb.results import Explanation
from spamnb.storage.location import Location
from spamnb.storage.state import load_state
from spamnb.storage.store import open_store
from spamnb.topics.counts import TextCounts
from spamnb.topics.features import TextExtractor
from spamnb.topics.predictor import UNSURE, validate_label_count
from spamnb.topics.saving import FORMAT_1_KIND, load_counts, save_counts
from spamnb.topics.scoring import DEFAULT_ALPHA
from spamnb.topics.texts import Text

_MAX_SCORE_CELLS = 1 << 21  # Texts times classes, in one batch of `predict`.
_WEIGHT_RESOLUTION = 2.0**-12  # Sample weights are multiples of this, so that sums stay exact.


class TextClassifier(BaseNaiveBayes):
    """Complement naive Bayes on words, stems, pairs, subjects and Chinese characters.

    A text is a string, a raw message as bytes, or the Path of a message. `alpha` is the smoothing,
    `costs[i][j]` the cost of deciding j on true i, and `dictionary` a list of words for jieba.
    `class_weight` is "balanced" or a factor for each label's probability. `textbook` selects plain
    multinomial naive Bayes on word counts.

    >>> model = TextClassifier().fit(["the rocket launch", "这场比赛的进球"], ["space", "sport"])
    >>> model.predict(["进球了", "launch day"]).tolist()
    ['sport', 'space']
    """

    def __init__(
        self,
        alpha: float = DEFAULT_ALPHA,
        *,
        costs: ArrayLike | None = None,
        dictionary: Sequence[str] = (),
        class_weight: str | Mapping[Any, float] | None = None,
        textbook: bool = False,
    ) -> None:
        self.alpha = alpha
        self.costs = costs
        self.dictionary = dictionary
        self.class_weight = class_weight
        self.textbook = textbook

    def fit(
        self,
        X: Iterable[Text],
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        unlabelled: Iterable[Text] | None = None,
    ) -> Self:
        """Discard what was learned, and learn the texts. Then self-train on `unlabelled`."""
        counts, classes = self._count_texts(self._create_extractor(), X, y, sample_weight)
        if not counts.text_counts:
            raise InputError("there are no texts to learn from: all are blank or have weight 0")
        if unlabelled is not None:
            counts.add_unlabelled(validate_texts(unlabelled), self._create_settings(counts))
        self._counts, self.classes_ = counts, classes
        return self

    def partial_fit(
        self,
        X: Iterable[Text],
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn more texts. New words and new labels need no declaration."""
        is_fitted = self.__sklearn_is_fitted__()
        extractor = self._counts.extractor if is_fitted else self._create_extractor()
        counts, classes = self._count_texts(extractor, X, y, sample_weight, classes)
        if is_fitted:
            return self._add_counts(counts, classes)
        self._counts, self.classes_ = counts, classes
        return self

    def unlearn(
        self, X: Iterable[Text], y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Subtract texts that were learned, exactly. A class goes with its last text."""
        self._require_fitted()
        texts, names, weights, _ = _validate_examples(X, y, sample_weight)
        self._counts.remove_texts(texts, names, weights)
        emptied_names = set(names) - self._counts.text_counts.keys()
        self.classes_ = self.classes_[[name not in emptied_names for name in self._class_names]]
        return self

    def merge(self, other: TextClassifier) -> Self:
        """Add what another classifier has learned from other texts."""
        if not isinstance(other, TextClassifier):
            raise InputError(f"cannot merge a {type(other).__name__} into a TextClassifier")
        if format_dictionary(other.dictionary) != format_dictionary(self.dictionary):
            raise InputError("cannot merge classifiers that have different dictionaries")
        if other.textbook != self.textbook:
            raise InputError("cannot merge classifiers that differ in textbook")
        other._require_fitted()
        if not self.__sklearn_is_fitted__():
            self._counts, self.classes_ = TextCounts(other._counts.extractor), other.classes_
        return self._add_counts(other._counts, other.classes_)

    def predict_joint_log_proba(self, X: Iterable[Text]) -> Floats:
        """Return the calibrated score of each text for each class; -inf for one without texts."""
        self._require_fitted()
        texts, predictor = validate_texts(X), self._counts.create_predictor(self._settings)
        columns = {name: column for column, name in enumerate(self._class_names)}
        scores = np.full((len(texts), len(columns)), -np.inf)
        scores[:, [columns[name] for name in predictor.labels]] = predictor.score_texts(texts)
        return scores

    def predict(self, X: Iterable[Text]) -> Labels:
        """Return the likeliest label or, with `costs`, the label of least expected cost."""
        self._require_fitted()
        batch_size = _MAX_SCORE_CELLS // len(self.classes_)
        batches = batched(validate_texts(X), batch_size, strict=False)
        return np.concatenate([self.classes_[:0], *map(super().predict, batches)])

    def explain(self, text: Text) -> Explanation:
        """Return the likeliest label, and the evidence for it against the second likeliest."""
        self._require_fitted()
        [text] = validate_texts([text])
        explanation = self._counts.create_predictor(self._settings).explain_text(text)
        labels = {UNSURE: UNSURE} | dict(
            zip(self._class_names, self.classes_.tolist(), strict=True)
        )
        label, probabilities = explanation.verdict.label, explanation.verdict.probabilities or {}
        verdict = explanation.verdict._replace(
            label=labels[label],
            probabilities=frozendict({labels[name]: p for name, p in probabilities.items()}),
        )
        return explanation._replace(verdict=verdict)

    def top_words(
        self, count: int = 10, texts: Iterable[Text] | None = None
    ) -> dict[Any, list[str]]:
        """Return the words that best distinguish each class; with `texts`, among their words."""
        self._require_fitted()
        counts = self._counts
        words = counts.words if texts is None else counts.find_words(validate_texts(texts))
        if texts is None and not words and counts.counts.vocabulary_size:
            raise InputError(
                "a model from `spamnb train` holds only hashes of words:"
                " pass texts to take the words from, as top_words(count, texts)"
            )
        predictor = counts.create_predictor(self._settings, is_calibrated=False)
        keys = np.array(sorted(words), np.uint64)
        ranked = rank_features(
            np.array(predictor.labels),
            [words[key] for key in keys.tolist()],
            predictor.scorer.get_counts(keys).counts,
            predictor.scorer.compute_weights(keys),
            count,
        )
        return {label: ranked.get(get_label_name(label), []) for label in self.classes_.tolist()}

    @property
    def class_count_(self) -> Floats:
        """The sum of the sample weights in each of `classes_`."""
        self._require_fitted()
        weights = dict(zip(self._counts.labels, self._counts.counts.class_weights, strict=True))
        return np.array([weights.get(name, 0.0) for name in self._class_names])

    def save(self, path: Location) -> None:
        """Write a topic model, which the commands read too. No other kind of file is replaced."""
        self._require_fitted()
        estimator = {
            "alpha": float(self.alpha),
            "costs": np.asarray(self.costs).tolist(),
            "classes": self.classes_.tolist(),
        }
        save_counts(path, self._counts, self._settings, estimator)

    @classmethod
    def load(cls, path: Location) -> Self:
        """Read a model that `save` or `spamnb train` wrote. It can go on learning."""
        with closing(open_store(path)) as store, store.begin_read_transaction() as transaction:
            kind = transaction.get_kind()
        if kind == FORMAT_1_KIND:
            state = load_state(path, kind)
            return cls(**state["settings"])._import_format_1(state, decode_labels(state["classes"]))
        counts, settings, saved = load_counts(path)
        if not counts.text_counts:
            raise ModelError(f"{store.location} has learned no texts")
        classes = saved.get("classes", [])
        # `spamnb train` may have added labels, which are strings and have no costs.
        if not counts.text_counts.keys() <= set(map(get_label_name, classes)):
            classes, saved = sorted(counts.text_counts), {}
        class_weight: Any = settings.class_weight
        if isinstance(class_weight, dict):
            class_weight = {c: class_weight.get(get_label_name(c), 1.0) for c in classes}
        estimator = cls(
            saved.get("alpha", settings.alpha),
            costs=saved.get("costs"),
            dictionary=settings.dictionary.split("\n") if settings.dictionary else (),
            class_weight=class_weight,
            textbook=settings.textbook,
        )
        estimator._counts, estimator.classes_ = counts, np.array(classes)
        return estimator

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "class_weight" in state:
            super().__setstate__(state)
            return
        parameters = {name: state[name] for name in ("alpha", "costs", "dictionary")}
        TextClassifier.__init__(self, **parameters)  # Version 0.1 pickled this.
        if sums := state.get("_sums"):
            inverse_temperature = state["_sharpness_by_alpha"].get(self.alpha)
            saved_state = migration.convert_pickled_sums(sums)
            self._import_format_1(saved_state, sums.classes, inverse_temperature)

    def __sklearn_tags__(self) -> Any:
        return set_text_input_tags(super().__sklearn_tags__())

    def _import_format_1(
        self, state: dict[str, Any], classes: Labels, inverse_temperature: float | None = None
    ) -> Self:
        settings = Settings(validate_alpha(self.alpha), format_dictionary(self.dictionary))
        self._counts = migration.convert_state(state, classes, settings, inverse_temperature)
        self.classes_ = classes
        return self

    @property
    def _class_names(self) -> list[str]:
        return list(map(get_label_name, self.classes_.tolist()))

    @property
    def _settings(self) -> Settings:
        return self._create_settings(self._counts)

    def _create_settings(self, counts: TextCounts) -> Settings:
        """`alpha` and `class_weight` apply at once; the others are those that made `counts`."""
        return Settings(
            validate_alpha(self.alpha),
            counts.extractor.dictionary,
            counts.extractor.textbook,
            class_weight=_validate_class_weight(self.class_weight),
            short_keys=counts.extractor.short_keys,
        )

    def _create_extractor(self) -> TextExtractor:
        return TextExtractor(format_dictionary(self.dictionary), textbook=bool(self.textbook))

    def _count_texts(
        self,
        extractor: TextExtractor,
        X: Any,
        y: Any,
        sample_weight: Any,
        classes: Any = None,
    ) -> tuple[TextCounts, Labels]:
        """Count these texts alone, so that an error leaves the model unchanged."""
        counts = TextCounts(extractor)
        self._create_settings(counts)  # Validates the parameters.
        texts, names, weights, labels = _validate_examples(X, y, sample_weight)
        all_classes, _ = merge_classes(None, labels, classes)
        validate_label_count(len(all_classes))
        counts.add_texts(texts, names, weights)
        return counts, all_classes

    def _add_counts(self, counts: TextCounts, classes: Labels) -> Self:
        if (classes.dtype == bool) != (self.classes_.dtype == bool):
            raise InputError("labels must be booleans in every batch, or in none")
        all_classes, _ = merge_classes(self.classes_, classes)
        validate_label_count(len(all_classes))
        self._counts.merge(counts)
        self.classes_ = all_classes
        return self


def _validate_examples(
    X: Any, y: Any, sample_weight: Any
) -> tuple[list[Text], list[str], Floats, Labels]:
    """Return the texts to count, with their label names and weights; and all given labels.

    As in `spamnb train`, a row with a blank text or without a label is skipped.
    """
    texts = validate_texts(X)
    labels, has_label = validate_optional_labels(y, len(texts))
    weights = validate_sample_weights(sample_weight, len(texts))[has_label]
    texts = list(compress(texts, has_label))
    if not texts:
        raise InputError("there are no texts with labels")
    is_blank = [isinstance(text, str) and not text.strip() for text in texts]
    is_counted = (weights > 0) & ~np.array(is_blank, bool)
    names = list(map(get_label_name, labels[is_counted].tolist()))
    weights = np.maximum(np.rint(weights[is_counted] / _WEIGHT_RESOLUTION), 1) * _WEIGHT_RESOLUTION
    return list(compress(texts, is_counted)), names, weights, labels


def _validate_class_weight(class_weight: Any) -> str | dict[str, float] | None:
    if isinstance(class_weight, Mapping) and all(
        isinstance(weight, Real) and 0 < float(weight) < math.inf
        for weight in class_weight.values()
    ):
        return {get_label_name(label): float(weight) for label, weight in class_weight.items()}
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return class_weight
    raise InputError(
        "class_weight must be None, 'balanced' or a dict of positive weights by label,"
        f" got {class_weight!r:.60}"
    )
