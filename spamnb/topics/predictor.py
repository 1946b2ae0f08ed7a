"""`TopicPredictor`: from texts to scores, verdicts and explanations, wherever the counts are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from spamnb.arrays import Floats
from spamnb.errors import InputError
from spamnb.features.matrix import CountMatrix, FeatureVector
from spamnb.mail.message import read_message
from spamnb.models.view import Settings
from spamnb.naive_bayes.count_table import MAX_CLASS_COUNT
from spamnb.naive_bayes.counts import FeatureCounts
from spamnb.naive_bayes.probability import compute_log_posterior
from spamnb.results import Explanation, Verdict
from spamnb.storage.training_log import RetainedMessage
from spamnb.tokenization.words import tokenize_texts
from spamnb.topics.calibration import Calibration, fit_calibration
from spamnb.topics.features import TextExtractor
from spamnb.topics.scoring import COMPLEMENT, MULTINOMIAL, TEXTBOOK, TextScorer, iterate_matrices
from spamnb.topics.texts import Text, get_subject, load_text, read_batches, read_text

UNSURE = "unsure"
# "balanced" divides by the prior to this power. With the whole prior, a class that is also rare
# in new texts gets many false positives, and macro-F1 falls.
_BALANCING_EXPONENT = 0.4


@dataclass(frozen=True)
class TopicPredictor:
    counts: FeatureCounts
    class_indices: dict[str, int]  # Of each label that has texts.
    settings: Settings
    extractor: TextExtractor
    calibration: Calibration = Calibration()  # noqa: RUF009

    @cached_property
    def labels(self) -> list[str]:
        """The label of each column of scores."""
        return sorted(self.class_indices)

    def create_scorer(self, include_multinomial: bool = False) -> TextScorer:
        """Complement naive Bayes gives the score; matrix scaling also uses the multinomial."""
        indices = np.array([self.class_indices[label] for label in self.labels])
        scorer = TextScorer(self.counts, self.settings.alpha, indices)
        if self.settings.textbook:
            return replace(scorer, variants=(TEXTBOOK,))
        # With two classes, each is the other's complement, so the two variants agree.
        if not include_multinomial or len(self.labels) == 2:
            return scorer
        # Single precision halves the time of the logarithms, but a tiny alpha would underflow.
        dtype = np.float32 if self.settings.alpha > 1e-9 else np.float64
        return replace(scorer, variants=(COMPLEMENT, MULTINOMIAL), dtype=dtype)

    @cached_property
    def scorer(self) -> TextScorer:
        return self.create_scorer(include_multinomial=self.calibration.scaling is not None)

    def fit_calibration(
        self,
        messages: Iterable[RetainedMessage],
        read_features: Callable[[list[int]], Sequence[FeatureVector]],
    ) -> Calibration:
        """Return the calibration for the current counts, which include `messages`."""
        if self.settings.textbook or len(self.labels) < 2:
            return Calibration()
        scorer = self.create_scorer(include_multinomial=True)
        return fit_calibration(scorer, self.labels, messages, read_features)

    def score_texts(self, texts: Iterable[Text]) -> Floats:
        """Return the calibrated log-probability of each label, up to a constant for each text."""
        scores = [self._score_matrix(matrix) for matrix in self._extract_matrices(texts)]
        return np.concatenate([np.empty((0, len(self.labels))), *scores])

    def calibrate_scores(self, matrix: CountMatrix, scores: Floats) -> Floats:
        """Convert `scorer`'s scores of `matrix` to calibrated ones, with class weights applied."""
        logits = self.calibration.inverse_temperature * scores[:, : len(self.labels)]
        if scaling := self.calibration.scaling:
            # The sample has no blank text, so such a text keeps the prior.
            has_features = matrix.row_lengths[:, None] > 0
            logits += (scaling.multiply_scores(scores) + scaling.bias) * has_features
        return logits + self._compute_log_class_weights()

    def classify_texts(self, texts: Iterable[Text]) -> list[Verdict]:
        contents = [read_text(text) for text in texts]
        verdicts = self._classify_matrices(self._extract_matrices(text for text, _ in contents))
        return [
            verdict._replace(subject=get_subject(text), truncated=is_truncated)
            for verdict, (text, is_truncated) in zip(verdicts, contents, strict=True)
        ]

    def classify_rows(self, rows: Iterable[FeatureVector]) -> list[Verdict]:
        return self._classify_matrices(iterate_matrices(rows, len(self.labels)))

    def classify_left_out(self, rows: Iterable[FeatureVector], labels: list[str]) -> list[Verdict]:
        """Classify rows that were learned with weight 1, each without its own counts."""
        verdicts = list[Verdict]()
        for matrix in iterate_matrices(rows, len(self.labels)):
            batch_labels = labels[len(verdicts) : len(verdicts) + matrix.row_count]
            own_weights = np.equal.outer(batch_labels, self.labels).astype(float)
            scores = self.scorer.compute_leave_one_out_scores(matrix, own_weights)
            verdicts += self._create_verdicts(matrix, self.calibrate_scores(matrix, scores))
        return verdicts

    def explain_text(self, text: Text) -> Explanation:
        """A feature's weight is what it adds to the likeliest label's margin over the second."""
        message = load_text(text)
        [verdict] = self.classify_texts([message])
        ranking = [self.labels.index(label) for label in verdict.probabilities or ()][:2]
        matrix = self.extractor.extract_features([message])
        contributions = self.scorer.compute_contributions(matrix)
        terms = self.calibration.inverse_temperature * contributions[:, : len(self.labels)]
        if scaling := self.calibration.scaling:
            terms += scaling.multiply_scores(contributions)
        names, mail = self.extractor.get_feature_names(message), read_message(message)
        tokens = tokenize_texts(
            [mail.subject, mail.text], self.extractor.dictionary, version=self.extractor.version
        )
        return Explanation.from_weights(
            verdict,
            tokens.decode_tokens(),
            [names[key] for key in matrix.entry_keys.tolist()],
            terms[:, ranking[0]] - terms[:, ranking[-1]],
        )

    def _extract_matrices(self, texts: Iterable[Text]) -> Iterator[CountMatrix]:
        return map(self.extractor.extract_features, read_batches(texts, len(self.labels)))

    def _score_matrix(self, matrix: CountMatrix) -> Floats:
        return self.calibrate_scores(matrix, self.scorer.compute_scores(matrix))

    def _classify_matrices(self, matrices: Iterable[CountMatrix]) -> list[Verdict]:
        batches = (self._create_verdicts(matrix, self._score_matrix(matrix)) for matrix in matrices)
        return list(chain.from_iterable(batches))

    def _create_verdicts(self, matrix: CountMatrix, scores: Floats) -> Iterator[Verdict]:
        """Yield each row's likeliest label, with its log-odds against all the others."""
        rankings = np.argsort(-scores, axis=1, stable=True)
        scores = np.take_along_axis(scores, rankings, axis=1)
        log_odds = scores[:, 0] - np.logaddexp.reduce(scores[:, 1:], axis=1)
        columns = (
            np.array(self.labels, object)[rankings].tolist(),
            np.exp(compute_log_posterior(scores)).tolist(),
            log_odds.tolist(),
            matrix.row_lengths.tolist(),
        )
        for labels, probabilities, score, feature_count in zip(*columns, strict=True):
            by_label = frozendict(zip(labels, probabilities, strict=True))
            label = labels[0] if feature_count else UNSURE
            yield Verdict(label, probabilities[0], score, probabilities=by_label)

    def _compute_log_class_weights(self) -> Floats:
        class_weight, text_counts = self.settings.class_weight, self.scorer.text_counts
        if isinstance(class_weight, dict):
            return np.log([class_weight.get(label, 1.0) for label in self.labels])
        exponent = 1.0 if self.settings.textbook else _BALANCING_EXPONENT
        log_weights: Floats = -exponent * np.log(text_counts / text_counts.mean())
        return log_weights * bool(class_weight)


def validate_label_count(label_count: int) -> None:
    if label_count > MAX_CLASS_COUNT:
        raise InputError(f"there are {label_count:,} labels; the limit is {MAX_CLASS_COUNT:,}")
