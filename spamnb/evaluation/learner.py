"""`SampleLearner`: the model that `train` creates, in memory, as the evaluation loop's learner."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from spamnb.arrays import Integers
from spamnb.errors import InputError
from spamnb.evaluation.loop import Predictions, Schedule, concatenate_predictions, run_schedule
from spamnb.evaluation.samples import Sample
from spamnb.features.extractor import EXTRACTOR_VERSION, FeatureExtractor
from spamnb.models.classifier import StoredClassifier
from spamnb.models.examples import MAX_BATCH_EXAMPLES, Example, LabelSource, interleave_groups
from spamnb.models.view import ModelView
from spamnb.naive_bayes.probability import compute_sigmoid
from spamnb.parallel import iterate_batches
from spamnb.results import UNSURE, Verdict
from spamnb.spam.scoring import LABELS
from spamnb.storage.location import IN_MEMORY
from spamnb.training.models import create_model
from spamnb.training.spool import FeatureSpool


class ModelConfig(NamedTuple):
    kind: str
    settings: dict[str, Any]  # As `train` passes them to a new model.

    def create_model(self) -> StoredClassifier:
        if self.kind == "spam" and "class_weight" in self.settings:
            raise InputError("--balanced is for a topic model, and these labels are ham and spam")
        # The starter has seen public corpora, so with it their figures would be too good.
        no_starter = {"starter": False} if self.kind == "spam" else {}
        return create_model(IN_MEMORY, self.kind, None, **self.settings, **no_starter)

    def create_extractor(self) -> FeatureExtractor:
        with self.create_model() as model:
            return model.create_extractor(model.settings, EXTRACTOR_VERSION)


class Experiment(NamedTuple):
    """A model configuration, and the samples that a schedule's indices refer to."""

    config: ModelConfig
    samples: Sequence[Sample]
    spool: FeatureSpool

    @property
    def classes(self) -> list[str]:
        return sorted({sample.label for sample in self.samples})

    def replace_alpha(self, alpha: float) -> Experiment:
        settings = {**self.config.settings, "alpha": alpha}
        return self._replace(config=self.config._replace(settings=settings))

    @contextmanager
    def create_learner(self) -> Iterator[SampleLearner]:
        with self.config.create_model() as model, suppress(_Rollback), ExitStack() as stack:
            yield SampleLearner(model, self, stack)
            raise _Rollback

    def run(
        self, schedule: Schedule, on_progress: Callable[[int], object] = lambda count: None
    ) -> Predictions:
        return run_schedule(self.create_learner, schedule, self.classes, on_progress)


class _Rollback(Exception):
    """Ends a transaction without the cost of writing a model that is about to be discarded."""


class SampleLearner:
    """Keeps one transaction open, so that the counts are not stored and reloaded at each step."""

    def __init__(self, model: StoredClassifier, experiment: Experiment, stack: ExitStack) -> None:
        self._model, self._stack = model, stack
        self._samples, self._spool = experiment.samples, experiment.spool

    @cached_property
    def _view(self) -> ModelView:
        return self._stack.enter_context(self._model.begin_write_transaction())

    def commit_model(self) -> StoredClassifier:
        """Return the model, ready for calls that begin their own transaction."""
        self._stack.close()
        vars(self).pop("_view", None)
        return self._model

    def learn(self, indices: Integers) -> None:
        """Do what one run of `train` does, in its order."""
        samples = sorted((self._samples[index] for index in indices), key=lambda s: s.digest)
        order = interleave_groups([sample.label for sample in samples])
        for batch in self._iterate_examples(samples[index] for index in order):
            self._model.learn_examples(self._view, batch, LabelSource.FOLDER, EXTRACTOR_VERSION)
        self._model.refresh_model(self._view)

    def predict(self, indices: Integers) -> Predictions:
        def classify_batch(view: ModelView, examples: list[Example]) -> list[Verdict]:
            return self._model.classify_rows(view, [example.features for example in examples])

        return self._classify_samples(indices, classify_batch)

    def predict_left_out(self, indices: Integers) -> Predictions:
        """Predict samples that have been learned, each with its own counts subtracted."""
        return self._classify_samples(indices, self._model.classify_left_out)

    def _classify_samples(
        self, indices: Integers, classify: Callable[[ModelView, list[Example]], list[Verdict]]
    ) -> Predictions:
        count, classes = len(indices), sorted(self._view.layer.totals.message_counts)
        if len(classes) < 2:  # There is nothing to choose between yet.
            return Predictions((), np.empty((count, 0)), [UNSURE] * count, [0.0] * count)
        batches = self._iterate_examples(self._samples[index] for index in indices)
        parts = [convert_verdicts(classify(self._view, batch)) for batch in batches]
        return concatenate_predictions(parts, classes)

    def _iterate_examples(self, samples: Iterable[Sample]) -> Iterator[list[Example]]:
        examples = (
            Example((s.digest,), s.label, self._spool.read_features(s.feature_offset))
            for s in samples
        )
        return iterate_batches(examples, MAX_BATCH_EXAMPLES, lambda e: len(e.features.keys))


def convert_verdicts(verdicts: Sequence[Verdict]) -> Predictions:
    """Convert one or more verdicts of one model."""
    labels, scores = (
        [verdict.label for verdict in verdicts],
        [verdict.score for verdict in verdicts],
    )
    if verdicts[0].probabilities is None:  # The score is then the log-odds of spam.
        return Predictions(LABELS, compute_sigmoid(np.outer(scores, [-1, 1])), labels, scores)
    classes = sorted(verdicts[0].probabilities)
    rows = [list(map((verdict.probabilities or {}).__getitem__, classes)) for verdict in verdicts]
    return Predictions(classes, np.array(rows), labels, scores)
