"""Refit a spam layer: step the weights of all its retained messages, then calibrate it."""

from collections.abc import Iterator
from enum import Enum, auto
from operator import attrgetter

import numpy as np

from spamnb.models.view import ModelView
from spamnb.spam import retention
from spamnb.spam.batch import TrainingBatch, iterate_training_batches
from spamnb.spam.decision import Calibration
from spamnb.spam.label_noise import NoiseDetector
from spamnb.spam.layers import count_rarer_label
from spamnb.spam.sample_weights import WeightUpdater, compute_target_weights, get_outlier_margins
from spamnb.spam.scoring import LABELS, SPAM, convert_to_margins
from spamnb.storage.training_log import RetainedMessage

# A full step makes near-duplicates oscillate: each is redundant while the other has a weight.
_STEP_SIZE = 0.5
# Passes stop when the weights are short of their targets by less than this fraction of their sum.
# It is looser for a layer with more entries, whose passes cost more and gain less.
_TOLERANCES_BY_ENTRY_COUNT = (500_000, 3_000_000, 6_000_000), (0.02, 0.1, 0.3)
# Gradual growth leaves up to this shortfall. Such weights favour recent mail, so they are kept.
_ROUTINE_TOLERANCE = 0.3
_MAX_PASS_COUNT = 8
# They also stop once a small shortfall no longer falls to this fraction of the previous one.
_MIN_PROGRESS = 0.9
# The messages of each label that calibration and the tests for noise and convergence use.
_PROBE_SIZE = 1000
# A candidate stays suspect only if it is misclassified by this raw margin. Ham must also outscore
# this percentage of the spam: below that it may be difficult ham, which most needs learning.
_MIN_SUSPECT_SCORE = 0.3
_SUSPECT_SPAM_PERCENTILE = 2


class RefitDepth(Enum):
    CHECK = auto()  # Calibrate, and step the weights only if they fall far short.
    STEP = auto()  # The same, with at least one pass.
    CONVERGE = auto()
    RESTART = auto()  # Converge from zero, so that the result depends on the set alone.


def refit_layer(view: ModelView, depth: RefitDepth, should_find_noise: bool) -> tuple[bool, bool]:
    """Iterate towards the weights that the set of messages implies, as far as `depth` says.

    Return whether any folder label is suspect, and whether the weights were stepped.
    """
    # By digest: a pseudo-random order that does not depend on the order of training.
    messages = sorted(retention.apply_limits(view.layer), key=attrgetter("digest"))
    with retention.store_changes(view.layer, messages):
        refit = _Refit(view, messages)
        if depth is RefitDepth.RESTART:
            refit.restart_weights()
        has_noise = (should_find_noise or depth is RefitDepth.RESTART) and refit.mark_suspects()
        tolerance = _ROUTINE_TOLERANCE
        if depth in (RefitDepth.CONVERGE, RefitDepth.RESTART):
            entry_count = sum(message.entry_count for message in messages)
            tolerance = float(np.interp(entry_count, *_TOLERANCES_BY_ENTRY_COUNT))
        # Candidates that proved not to be suspect have lost their weights, and need a pass.
        needs_pass = has_noise or depth in (RefitDepth.STEP, RefitDepth.RESTART)
        refit.converge_weights(tolerance, min_pass_count=int(needs_pass))
        refit.enforce_corrections()
    return any(message.is_suspect for message in messages), refit.has_stepped


class _Refit:
    def __init__(self, view: ModelView, messages: list[RetainedMessage]) -> None:
        self._view, self._layer = view, view.layer
        self.messages = messages
        samples = (retention.rank_sample(self.messages, label)[:_PROBE_SIZE] for label in LABELS)
        probe_ids = {message.id for sample in samples for message in sample}
        self._others = [message for message in self.messages if message.id not in probe_ids]
        probe = [message for message in self.messages if message.id in probe_ids]
        self._probe = TrainingBatch.from_messages(probe, view.layer.log.read_features)
        self._constrained_ids: set[int] = set()
        self.has_stepped = False

    def restart_weights(self) -> None:
        """Learn every message again as if it were new."""
        for message in self.messages:
            message.is_suspect = False
        batches = list(self._iterate_batches())
        self._layer.calibration = {}
        for batch in batches:
            batch.set_weights(self._layer, np.zeros(len(batch.messages)))
        for batch in batches:
            WeightUpdater(self._view, batch).update_weights(1, learned_count=0)

    def converge_weights(self, tolerance: float, min_pass_count: int) -> None:
        shortfall = self.fit_calibration()
        for pass_index in range(_MAX_PASS_COUNT):
            if shortfall < tolerance and pass_index >= min_pass_count:
                break
            self.step_weights()
            previous_shortfall, shortfall = shortfall, self.fit_calibration()
            if _MIN_PROGRESS * previous_shortfall < shortfall < _ROUTINE_TOLERANCE:
                break

    def mark_suspects(self) -> bool:
        """Set `is_suspect` on probable label errors. Return whether any were looked for."""
        for message in self.messages:
            message.is_suspect = False
        detector = NoiseDetector(self._probe)
        if not detector.has_noise:
            return False
        for batch in self._iterate_batches():
            is_candidate = detector.find_candidates(batch)
            for row in np.flatnonzero(is_candidate).tolist():
                batch.messages[row].is_suspect = True
            batch.set_weights(self._layer, batch.weights * ~is_candidate)
        # Difficult mail is among the candidates. A model fitted without them tells it apart.
        self.step_weights()
        spam_scores = self._probe.compute_scores(self._view)[self._probe.class_indices == SPAM]
        low_spam_score = np.percentile(spam_scores, _SUSPECT_SPAM_PERCENTILE)
        max_margins = -np.maximum([low_spam_score, 0], _MIN_SUSPECT_SCORE)  # By class.
        candidates = [message for message in self.messages if message.is_suspect]
        for batch in iterate_training_batches(candidates, self._layer.log.read_features):
            margins = convert_to_margins(batch.compute_scores(self._view), batch.class_indices)
            is_suspect = margins < max_margins[batch.class_indices]
            for row in np.flatnonzero(~is_suspect).tolist():
                batch.messages[row].is_suspect = False
        return True

    def step_weights(self) -> None:
        self.has_stepped = True
        for batch in self._iterate_batches():
            updater = WeightUpdater(self._view, batch)
            updater.update_weights(_STEP_SIZE, self._view.message_count)
            self._constrained_ids.update(updater.constrained_ids)

    def fit_calibration(self) -> float:
        """Calibrate on the probe, and return how far its weights are short of their targets."""
        probe, view = self._probe, self._view
        rows = np.flatnonzero([not message.is_suspect for message in probe.messages])
        scores, class_indices = probe.compute_scores(view)[rows], probe.class_indices[rows]
        offsets = probe.compute_sender_scores(view)[rows]
        calibration = Calibration.from_scores(
            scores, offsets, class_indices == SPAM, count_rarer_label(self._layer)
        )
        self._layer.calibration = calibration._asdict()
        margins, weights = convert_to_margins(scores, class_indices), probe.weights[rows]
        targets = compute_target_weights(margins, class_indices, probe.matrix.row_lengths[rows])
        targets[margins < get_outlier_margins(view)[class_indices]] = 0
        return float(np.maximum(targets - weights, 0).sum() / max(weights.sum(), 1))

    def enforce_corrections(self) -> None:
        """Similar mail of the other label may have outweighed a correction later in the pass."""
        messages = [message for message in self.messages if message.id in self._constrained_ids]
        for batch in iterate_training_batches(messages, self._layer.log.read_features):
            WeightUpdater(self._view, batch).update_weights(0, self._view.message_count)

    def _iterate_batches(self) -> Iterator[TrainingBatch]:
        others = list(filter(retention.is_needed, self._others))
        yield from iterate_training_batches(others, self._layer.log.read_features)
        yield self._probe
