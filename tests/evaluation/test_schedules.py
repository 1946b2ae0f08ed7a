from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from spamnb.errors import InputError
from spamnb.evaluation.folds import split_folds
from spamnb.evaluation.loop import Predictions, Schedule, run_schedule
from spamnb.evaluation.ordering import is_dated, sort_by_date
from spamnb.evaluation.samples import Sample
from spamnb.training.message_source import LabelledMessage


def make_sample(date, label="ham"):
    return Sample.from_message(
        LabelledMessage("", f"Date: {date}\nSubject: x\n\ny".encode(), label)
    )


@given(st.lists(st.integers(0, 40), min_size=2), st.integers(2, 6))
def test_folds_test_each_example_once_and_are_grouped_and_stratified(group_keys, fold_count):
    labels = ["abc"[key % 3] for key in group_keys]
    assume(len(set(labels)) > 1 and len(set(group_keys)) >= fold_count)
    folds = split_folds(labels, group_keys, fold_count)
    assert sorted(index for _, test in folds for index in test) == list(range(len(labels)))
    label_counts = []
    for train, test in folds:
        tested_keys = {group_keys[index] for index in test}
        assert tested_keys
        assert len(train) + len(test) == len(labels)
        assert tested_keys.isdisjoint(group_keys[index] for index in train)
        label_counts.append(Counter(key % 3 for key in tested_keys))
    assert all(np.ptp([counts[label] for counts in label_counts]) <= 1 for label in range(3))


def test_folds_are_shuffled_and_reproducible():
    first, second = (split_folds("ab" * 50, range(100))[0][1].tolist() for _ in range(2))
    assert first == second
    assert len(set(np.diff(first))) > 3


@pytest.mark.parametrize(("labels", "cause"), [("aaaaaa", "one label"), ("aab", "5 folds of 3")])
def test_impossible_folds_are_refused(labels, cause):
    with pytest.raises(InputError, match=cause):
        split_folds(labels, range(len(labels)))


def test_online_schedule_predicts_each_example_from_earlier_ones_in_few_steps():
    class LastIndexLearner:
        last_index = -1

        def learn(self, indices):
            assert indices[0] == self.last_index + 1
            self.last_index = indices[-1]

        def predict(self, indices):
            return Predictions(["lag"], (indices - self.last_index)[:, None])

    schedule = Schedule.from_stream(range(100_000), 0.002)
    lags = run_schedule(lambda: nullcontext(LastIndexLearner()), schedule, ["lag"]).probabilities
    assert schedule.test_indices.tolist() == list(range(100_000))
    assert (lags > 0).all()
    assert (lags[:, 0] <= 1 + 0.002 * np.arange(100_000)).all()
    assert len(schedule.runs[0]) < 4000


def test_unlearned_classes_have_no_probability_unless_none_is_learned():
    parts = iter(
        [Predictions([], np.empty((1, 0))), Predictions(["c", "a"], np.array([[0.9, 0.1]]))]
    )

    class ScriptedLearner:
        def learn(self, indices):
            pass

        def predict(self, indices):
            return next(parts)

    schedule = Schedule.from_stream(range(2), 0)
    predictions = run_schedule(lambda: nullcontext(ScriptedLearner()), schedule, "abc")
    assert predictions.probabilities.tolist() == [[1 / 3] * 3, [0.1, 0, 0.9]]


def test_dated_mail_is_sorted_across_time_zones():
    dates = ["2 Jan 2020 09:00 +0000", "2 Jan 2020 10:00 +0800", "1 Jan 2020 23:00 -0500"]
    assert sort_by_date(list(map(make_sample, dates))) == [1, 2, 0]


@pytest.mark.parametrize("date", ["", "soon", "1 Jan 99999999999 00:00", "1 Jan 2020 00:00 +0000"])
def test_mail_with_missing_or_equal_dates_is_interleaved(date):
    samples = [make_sample(date, label) for label in ["ham"] * 3 + ["spam"] * 3]
    assert not is_dated(samples)
    assert [samples[index].label for index in sort_by_date(samples)] == ["ham", "spam"] * 3
