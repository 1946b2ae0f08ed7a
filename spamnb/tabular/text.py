"""A column of texts, with the features and the complement scorer of a topic model."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from spamnb.arrays import Floats, Integers
from spamnb.features.extractor import EXTRACTOR_VERSION
from spamnb.features.matrix import CountMatrix
from spamnb.naive_bayes.count_table import CountTable, SortedRun
from spamnb.naive_bayes.counts import FeatureCounts
from spamnb.naive_bayes.probability import compute_log_posterior
from spamnb.tabular.column_model import Smoothing, WeightedLabels
from spamnb.tabular.columns import Categories, convert_to_categories
from spamnb.topics.calibration import Calibration, fit_score_calibration
from spamnb.topics.features import TextExtractor
from spamnb.topics.scoring import COMPLEMENT, MULTINOMIAL, TextScorer
from spamnb.topics.texts import read_batches

TOP_FEATURE_COUNT = 8
MAX_CALIBRATION_ROW_COUNT = 8000


class Text:
    """P(text | class) would underflow, so the factors are scaled to sum to 1 over the classes."""

    kind: ClassVar[str] = "text"

    def __init__(self, class_count: int) -> None:
        self.extractor_version = EXTRACTOR_VERSION  # counts are valid only for these features
        self.counts = FeatureCounts()
        self.counts.expand_classes(class_count)
        # `counts` appends a new class, while the estimator keeps its classes sorted.
        self.count_indices: Integers = np.arange(class_count)
        self.calibration: Calibration | None = None

    convert_cells = staticmethod(convert_to_categories)

    def expand_classes(self, class_indices: Integers, class_count: int) -> None:
        count_indices = np.full(class_count, -1)
        count_indices[class_indices] = self.count_indices
        count_indices[count_indices < 0] = np.arange(len(class_indices), class_count)
        self.count_indices, self.calibration = count_indices, None
        self.counts.expand_classes(class_count)

    def add_rows(self, cells: Categories, labels: WeightedLabels) -> None:
        class_indices = self.count_indices[labels.class_indices]
        for rows, matrix in self._extract_batches(cells):
            self.counts.add_counts(matrix, class_indices[rows], labels.weights[rows])

    def compute_log_factors(
        self, cells: Categories, smoothing: Smoothing, held_out: WeightedLabels | None = None
    ) -> Floats:
        scorer = self._create_scorer(include_multinomial=self.calibration is not None)
        return self._convert_scores(
            *self._compute_scores(scorer, cells, held_out), len(cells.codes)
        )

    def fit_calibration(self, cells: Categories, labels: WeightedLabels) -> Floats:
        """Calibrate by class, as a topic model does, and return the leave-one-out log factors.

        With two classes, the column's weight and the bias already do that.
        """
        is_needed = labels.class_count > 2 and float(self.counts.class_weights.min()) > 1
        rows, scores = self._compute_scores(self._create_scorer(is_needed), cells, labels)
        self.calibration = None
        if is_needed and len(rows):
            step = 1 + len(rows) // MAX_CALIBRATION_ROW_COUNT
            classes, weights, class_count = labels.select_rows(rows[::step])
            self.calibration = fit_score_calibration(scores[::step], class_count, classes, weights)
        return self._convert_scores(rows, scores, len(cells.codes))

    def find_top_features(self, text: str, class_index: int) -> list[str]:
        """Return the features of `text` that most favour this class over the average one."""
        extractor = TextExtractor(version=self.extractor_version)
        matrix, names = extractor.extract_features([text]), extractor.get_feature_names(text)
        contributions = self._create_scorer(include_multinomial=False).compute_contributions(matrix)
        margins = contributions[:, class_index] - contributions.mean(axis=1)
        keys = matrix.entry_keys[np.argsort(-margins)[: np.count_nonzero(margins > 0)]]
        words = dict.fromkeys(names[key].removeprefix("stem-of:") for key in keys.tolist())
        return list(words)[:TOP_FEATURE_COUNT]

    def export_state(self) -> dict[str, Any]:
        run = self.counts.table.merge_runs()
        return vars(self) | {
            "counts": vars(self.counts) | {"table": [run.cells, run.counts]},
            "calibration": self.calibration and self.calibration.to_json([]),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(0)
        table = CountTable(SortedRun(*state["counts"]["table"]))
        model.counts = FeatureCounts(**state["counts"] | {"table": table})
        model.count_indices = state["count_indices"]
        model.extractor_version = state["extractor_version"]
        model.calibration = state["calibration"] and Calibration.from_json(state["calibration"])
        return model

    def _create_scorer(self, include_multinomial: bool) -> TextScorer:
        variants = (COMPLEMENT, MULTINOMIAL) if include_multinomial else (COMPLEMENT,)
        return TextScorer(self.counts, class_indices=self.count_indices, variants=variants)

    def _compute_scores(
        self, scorer: TextScorer, cells: Categories, held_out: WeightedLabels | None
    ) -> tuple[Integers, Floats]:
        """Return the indices and the scores of the rows that have a text."""
        class_count = len(self.count_indices)
        all_rows, scores = (
            [np.zeros(0, np.intp)],
            [np.zeros((0, class_count * len(scorer.variants)))],
        )
        for rows, matrix in self._extract_batches(cells):
            all_rows.append(rows)
            if held_out:
                is_own_class = held_out.class_indices[rows, None] == np.arange(class_count)
                own_weights = is_own_class * held_out.held_out_weights[rows, None]
                scores.append(scorer.compute_leave_one_out_scores(matrix, own_weights))
            else:
                scores.append(scorer.compute_scores(matrix))
        return np.concatenate(all_rows), np.concatenate(scores)

    def _convert_scores(self, rows: Integers, scores: Floats, row_count: int) -> Floats:
        """Return log factors: the scores without their prior, which the estimator has already."""
        scorer, class_count = (
            self._create_scorer(include_multinomial=False),
            len(self.count_indices),
        )
        logits, log_prior = scores[:, :class_count], scorer.compute_log_prior()
        if self.calibration and len(rows):
            inverse_temperature, scaling = self.calibration
            logits, log_prior = inverse_temperature * logits, np.log(scorer.text_counts)
            if scaling:
                logits += scaling.multiply_scores(scores) + scaling.bias
        log_factors = np.zeros((class_count, row_count))
        log_factors[:, rows] = compute_log_posterior(logits - log_prior).T
        return log_factors

    def _extract_batches(self, cells: Categories) -> Iterator[tuple[Integers, CountMatrix]]:
        """Yield the indices and the features of the rows that have a text."""
        has_text = np.array([*(bool(text.strip()) for text in cells.values), False])
        rows, extractor = (
            np.flatnonzero(has_text[cells.codes]),
            TextExtractor(version=self.extractor_version),
        )
        texts = map(cells.values.__getitem__, cells.codes[rows].tolist())
        for batch in read_batches(texts, len(self.count_indices)):
            yield rows[: len(batch)], extractor.extract_features(batch)
            rows = rows[len(batch) :]
