"""Which messages a spam layer retains the features of. This bounds the size of a model.

A message is retained while it has a weight, or while it is in the sample of its label. The sample
is unbiased by score, so it serves calibration, and it supplies mail that may need a weight later.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter

import numpy as np

from spamnb.arrays import Floats
from spamnb.spam.batch import iterate_training_batches
from spamnb.spam.learning_state import get_learning_state
from spamnb.storage.layer import Layer
from spamnb.storage.training_log import RetainedMessage

# The size of each label's sample: messages, and their features in all. Ham that is easy today may
# be needed once similar spam is learned, and only the sample can supply it.
MAX_SAMPLE_SIZES = frozendict(ham=(4000, 2_400_000), spam=(1500, 1_000_000))
# For features and counts. The record that each message keeps for ever adds about 100 bytes.
MAX_BYTES = 105e6
# What the store takes for one feature of a retained message, and for one feature's counts.
_BYTES_PER_ENTRY = 8.5
_BYTES_PER_FEATURE = 22
# A weight counts for less towards staying, by a factor of e for each this many later messages.
_DECAY_COUNT = 25_000
# A migrated model may be far above the limit. It shrinks by at most this fraction per refit, so
# that the remaining weights can adjust.
_MAX_MIGRATED_EXPIRY_FRACTION = 0.25


def compute_sample_priorities(messages: list[RetainedMessage]) -> Floats:
    """Weighted reservoir sampling (Efraimidis and Spirakis, 2006), with the digest as the random
    number and the ID as the weight: recent mail is favoured, but old mail stays represented.
    """
    # The last bytes, because `train` learns in the order of the first.
    numbers = np.frombuffer(b"".join([message.digest[-4:] for message in messages]), "<u4")
    priorities: Floats = np.log((numbers + 1.0) / 2**32) / [message.id for message in messages]
    return priorities


def admit_to_sample(layer: Layer, messages: list[RetainedMessage]) -> None:
    min_priorities = get_learning_state(layer)["min_sample_priorities"]
    priorities = compute_sample_priorities(messages).tolist()
    for message, priority in zip(messages, priorities, strict=True):
        message.is_sampled = priority > min_priorities.get(message.label, -math.inf)


def rank_sample(messages: list[RetainedMessage], label: str) -> list[RetainedMessage]:
    """Return the sample of `label` by falling priority. Any prefix of it is a sample too."""
    sample = [message for message in messages if message.is_sampled and message.label == label]
    return [sample[index] for index in np.argsort(-compute_sample_priorities(sample)).tolist()]


def trim_sample(layer: Layer, messages: list[RetainedMessage]) -> None:
    """Reduce each label's sample among all retained `messages` to its maximum size."""
    min_priorities = get_learning_state(layer)["min_sample_priorities"]
    for label, (max_message_count, max_entry_count) in MAX_SAMPLE_SIZES.items():
        sample = rank_sample(messages, label)
        entry_counts = np.cumsum([message.entry_count for message in sample[:max_message_count]])
        size = int(np.searchsorted(entry_counts, max_entry_count))
        for message in sample[size:]:
            message.is_sampled = False
        if size < len(sample):
            min_priorities[label] = float(compute_sample_priorities([sample[size]])[0])
        elif size < max_message_count / 2 and entry_counts[-1:].sum() < max_entry_count / 2:
            min_priorities.pop(label, None)  # Much was forgotten: refill the sample.


def expire_messages(layer: Layer, messages: list[RetainedMessage]) -> None:
    """Zero the weights of the oldest and least informative messages, down to the size limit.

    Corrections and the sample never expire.
    """
    entry_count = sum(message.entry_count for message in messages if is_needed(message))
    size = _BYTES_PER_ENTRY * entry_count + _BYTES_PER_FEATURE * layer.counts.vocabulary_size
    max_fraction = _MAX_MIGRATED_EXPIRY_FRACTION if "1" in layer.totals.version_counts else 1
    excess_count = min(1 - MAX_BYTES / (size + 1), max_fraction) * entry_count
    candidates = [m for m in messages if is_needed(m) and not (m.is_correction or m.is_sampled)]
    candidates.sort(key=lambda message: math.log(message.weight + 1e-9) + message.id / _DECAY_COUNT)
    cumulative_counts = np.cumsum([0, *(message.entry_count for message in candidates)])
    expired = candidates[: np.searchsorted(cumulative_counts, excess_count)]
    for batch in iterate_training_batches(expired, layer.log.read_features):
        batch.set_weights(layer, np.zeros(len(batch.messages)))
    for message in expired:
        message.is_suspect = False


def is_needed(message: RetainedMessage) -> bool:
    return bool(message.weight or message.is_sampled or message.is_suspect)


def apply_limits(layer: Layer) -> list[RetainedMessage]:
    """Trim the sample and expire messages. Return those that are still retained."""
    messages = layer.log.read_retained()
    with store_changes(layer, messages):
        trim_sample(layer, messages)
        expire_messages(layer, messages)
    return list(filter(is_needed, messages))


@contextmanager
def store_changes(layer: Layer, messages: list[RetainedMessage]) -> Iterator[None]:
    """Write the `messages` that the block changes, and release those no longer needed."""
    get_state = attrgetter("weight", "is_sampled", "is_suspect")
    states = list(map(get_state, messages))
    yield
    changed = [m for m, state in zip(messages, states, strict=True) if get_state(m) != state]
    layer.log.write_retained(filter(is_needed, changed))
    layer.log.release_messages([message.id for message in messages if not is_needed(message)])
