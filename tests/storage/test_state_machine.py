"""Random sequences of operations on two handles, against a plain reference in memory."""

import itertools
import math
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from spamnb import SpamFilter
from spamnb.models.maintenance import reset_model, verify_model

LABELS = ("ham", "spam")
USERS = (None, "ann")
WORDS = ("apple", "bread", "cheese", "dinner", "engine", "forest")
MESSAGES = [" ".join(WORDS[i % 6] for i in range(n, 3 * n, 2)).encode() for n in range(1, 9)]
PROBES = [b"apple apple forest", b"bread cheese dinner engine unknown"]

handle_indices, users = st.sampled_from([0, 1]), st.sampled_from(USERS)
messages, labels = st.sampled_from(MESSAGES), st.sampled_from(LABELS)


def compute_reference_score(layers, probe):
    """Return the multinomial log-odds with Laplace smoothing; each layer maps message to label."""
    word_counts, message_counts = {label: Counter() for label in LABELS}, Counter()
    for layer in layers:
        for message, label in layer.items():
            word_counts[label].update(message.split())
            message_counts[label] += 1
    vocabulary_size = max(len(set(b" ".join(layer).split())) for layer in layers)
    ham_count, spam_count = message_counts["ham"], message_counts["spam"]
    smoothing = 0 if ham_count and spam_count else 1
    score = math.log((spam_count + smoothing) / (ham_count + smoothing))
    for word in probe.split():
        if any(counts[word] for counts in word_counts.values()):
            ham, spam = (
                (counts[word] + 1) / (counts.total() + vocabulary_size)
                for counts in word_counts.values()
            )
            score += math.log(spam / ham)
    return score


class ModelMachine(RuleBasedStateMachine):
    def __init__(self, location, is_textbook):
        super().__init__()
        self.location, self.is_textbook = location, is_textbook
        self.handles = [self.open_handle(), self.open_handle()]
        self.reference = {user: {} for user in USERS}

    def open_handle(self):
        return SpamFilter(self.location, textbook=self.is_textbook, starter=False)

    def teardown(self):
        for handle in self.handles:
            handle.close()

    @rule(index=handle_indices, user=users, message=messages, label=labels)
    def learn_message(self, index, user, message, label):
        report = self.handles[index].select_user(user).learn(message, label)
        self.update_reference(user, {message: label}, report)

    @rule(index=handle_indices, user=users, batch=st.dictionaries(messages, labels, min_size=2))
    def learn_batch(self, index, user, batch):
        report = self.handles[index].select_user(user).partial_fit(batch, batch.values())
        self.update_reference(user, batch, report)

    @rule(index=handle_indices, user=users, message=messages)
    def forget_message(self, index, user, message):
        was_learned = self.reference[user].pop(message, None) is not None
        assert self.handles[index].select_user(user).forget(message) == was_learned

    @rule(index=handle_indices)
    def reopen_handle(self, index):
        self.handles[index].close()
        self.handles[index] = self.open_handle()

    @rule(index=handle_indices)
    def delete_user(self, index):
        reset_model(self.handles[index].select_user("ann"))
        self.reference["ann"].clear()

    def update_reference(self, user, batch, report):
        layer = self.reference[user]
        learned_count = len(batch.keys() - layer.keys())
        unchanged_count = len(batch.items() & layer.items())
        relabelled_count = len(batch) - learned_count - unchanged_count
        assert report == (learned_count, relabelled_count, unchanged_count)
        layer |= batch

    @invariant()
    def verify_against_reference(self):
        verify_model(self.handles[0])
        for user, layer in self.reference.items():
            models = [handle.select_user(user) for handle in self.handles]
            scores = [[verdict.score for verdict in m.classify_many(PROBES)] for m in models]
            assert scores[0] == scores[1]
            assert models[0].messages == models[1].messages == Counter(layer.values())
            assert list(map(models[1].label_of, MESSAGES)) == list(map(layer.get, MESSAGES))
            if self.is_textbook:
                layers = [self.reference[name] for name in {None, user}]
                expected = [compute_reference_score(layers, probe) for probe in PROBES]
                assert scores[0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("is_textbook", [True, False])
def test_random_operations_agree_with_reference(model_location, is_textbook):
    # A suffix makes another file, or another schema.
    locations = (f"{model_location}_{number}" for number in itertools.count())
    run_state_machine_as_test(
        lambda: ModelMachine(next(locations), is_textbook),
        settings=settings(max_examples=4, stateful_step_count=25),
    )
