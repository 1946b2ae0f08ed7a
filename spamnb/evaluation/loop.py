"""The evaluation loop of every classifier: learn some examples, then predict others."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np

from spamnb.arrays import Floats, Integers
from spamnb.evaluation.folds import split_folds


class Predictions(NamedTuple):
    classes: Sequence[str]
    probabilities: Floats  # One row per example and one column per class.
    # A stored model's verdicts also have a label, which may be "unsure", and log-odds.
    verdict_labels: Sequence[str] = ()
    scores: Sequence[float] = ()


class Learner(Protocol):
    """An initially empty classifier, bound to a dataset whose examples it is given by index."""

    def learn(self, indices: Integers) -> None: ...
    def predict(self, indices: Integers) -> Predictions: ...


class Step(NamedTuple):
    train_indices: Integers
    test_indices: Integers


class Schedule(NamedTuple):
    """Each run starts with an empty learner, and each of its steps learns, then predicts."""

    runs: list[list[Step]]

    @classmethod
    def from_split(cls, train_indices: Iterable[int], test_indices: Iterable[int]) -> Schedule:
        step = Step(np.fromiter(train_indices, np.intp), np.fromiter(test_indices, np.intp))
        return cls([[step]])

    @classmethod
    def from_folds(
        cls, labels: Sequence[str], group_keys: Iterable[Hashable], fold_count: int
    ) -> Schedule:
        return cls([[Step(*fold)] for fold in split_folds(labels, group_keys, fold_count)])

    @classmethod
    def from_stream(cls, order: Iterable[int], batch_fraction: float) -> Schedule:
        """Online evaluation: each example is predicted before it, or any later one, is learned.

        A step has `batch_fraction` as many examples as precede it, so the number of steps is
        logarithmic in the length of the stream.
        """
        indices, steps = np.fromiter(order, np.intp), []
        learned_count = start = 0
        while start < len(indices):
            end = start + 1 + int(batch_fraction * start)
            steps.append(Step(indices[learned_count:start], indices[start:end]))
            learned_count, start = start, end
        return cls([steps])

    def exclude_learned(self, group_keys: Sequence[Hashable]) -> Schedule:
        """Return this schedule without the tests of examples whose duplicate has been learned."""
        runs: list[list[Step]] = []
        for run in self.runs:
            learned_keys: set[Hashable] = set()
            runs.append([])
            for train_indices, test_indices in run:
                learned_keys.update(group_keys[index] for index in train_indices.tolist())
                is_new = [group_keys[index] not in learned_keys for index in test_indices.tolist()]
                runs[-1].append(Step(train_indices, test_indices[np.array(is_new, bool)]))
        return Schedule(runs)

    @property
    def is_online(self) -> bool:
        return len(self.runs[0]) > 1

    @property
    def test_indices(self) -> Integers:
        """The example of each row of the predictions."""
        return np.concatenate([step.test_indices for run in self.runs for step in run])


def iterate_steps[LearnerType: Learner](
    create_learner: Callable[[], AbstractContextManager[LearnerType]], schedule: Schedule
) -> Iterator[tuple[LearnerType, Integers]]:
    """Yield the trained learner and the test indices of each step."""
    for run in schedule.runs:
        with create_learner() as learner:
            for train_indices, test_indices in run:
                if len(train_indices):
                    learner.learn(train_indices)
                yield learner, test_indices


def run_schedule(
    create_learner: Callable[[], AbstractContextManager[Learner]],
    schedule: Schedule,
    classes: Sequence[str],
    on_progress: Callable[[int], object] = lambda example_count: None,
) -> Predictions:
    """Return the predictions for `schedule.test_indices`, with `classes` as columns."""
    parts = []
    for learner, test_indices in iterate_steps(create_learner, schedule):
        parts.append(learner.predict(test_indices))
        on_progress(len(test_indices))
    return concatenate_predictions(parts, classes)


def concatenate_predictions(parts: Sequence[Predictions], classes: Sequence[str]) -> Predictions:
    """A class that a part lacks has probability 0; if it has none, all are equally likely."""
    columns = {label: column for column, label in enumerate(classes)}
    probabilities = np.zeros((sum(len(part.probabilities) for part in parts), len(classes)))
    start = 0
    for part in parts:
        rows = slice(start, start + len(part.probabilities))
        if len(part.classes):
            probabilities[rows, [columns[label] for label in part.classes]] = part.probabilities
        else:
            probabilities[rows] = 1 / len(classes)
        start = rows.stop
    verdict_labels = [label for part in parts for label in part.verdict_labels]
    scores = [score for part in parts for score in part.scores]
    return Predictions(classes, probabilities, verdict_labels, scores)
