"""How a spam layer learns: a step for each new message, and a refit once enough has changed."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from spamnb.arrays import Floats
from spamnb.features.matrix import CountMatrix, FeatureVector
from spamnb.models.examples import Example
from spamnb.models.view import ModelView
from spamnb.spam import retention
from spamnb.spam.batch import TrainingBatch, iterate_training_batches
from spamnb.spam.layers import get_calibration
from spamnb.spam.learning_state import get_learning_state
from spamnb.spam.refit import RefitDepth, refit_layer
from spamnb.spam.sample_weights import WeightUpdater
from spamnb.spam.scoring import LABELS, convert_to_margins
from spamnb.storage.layer import Layer
from spamnb.storage.training_log import MessageRecord, RetainedMessage

# A layer is refitted when this fraction of its messages, or of either label's, has changed.
_REFIT_FRACTION = 0.1
_LARGE_CHANGE_URGENCY = 3
# Beyond this many messages the retained set stops growing, and so does the interval.
_MAX_REFIT_INTERVAL = 2000
# It is also refitted when one label has gained this much more weight than the other, or this
# fraction of all weight: the other label's mail may then need weights that it did not before.
_MAX_IMBALANCE = 1.5
_MAX_IMBALANCE_FRACTION = 0.015
# Ham that scored as spam puts weight on the very features that mark spam. It causes a refit if
# the model has less than this total weight for each such message.
_WEIGHT_PER_LOST_HAM = 400
# Up to this many messages, scores depend on single weights and a fit from zero is quick.
_SMALL_MESSAGE_COUNT = 1000
# Subtracting one of the latest messages undoes it, unless a refit has since stepped the weights.
_RECENT_FRACTION = 0.15
# A long transaction applies the size limits this often, which bounds its memory.
_TRIM_INTERVAL = 8192
# Each ham message shortens the run of spam by this factor.
_SPAM_RUN_DECAY = 0.9


def add_messages(view: ModelView, records: list[MessageRecord], rows: list[FeatureVector]) -> None:
    """Weight new messages in a pseudo-random order, add their counts and retain those needed."""
    layer = view.layer
    rows_by_id = {record.id: row for record, row in zip(records, rows, strict=True)}
    messages = [
        RetainedMessage(id_, digest, label, is_correction, len(rows_by_id[id_].keys))
        for id_, digest, label, is_correction, *_ in sorted(records, key=attrgetter("digest"))
    ]
    learned_count = view.message_count - len(messages)
    for batch in iterate_training_batches(messages, lambda ids: [rows_by_id[id_] for id_ in ids]):
        if view.settings.textbook:
            batch.set_weights(layer, np.ones(len(batch.messages)))
        else:
            _weight_batch(view, batch, learned_count)
        learned_count += len(batch.messages)
    retained = list(filter(retention.is_needed, messages))
    layer.log.write_retained(retained)
    layer.log.write_features((message.id, rows_by_id[message.id]) for message in retained)
    if view.settings.textbook:
        layer.log.flush()
    elif len(records) > 1 and records[-1].id % _TRIM_INTERVAL < len(records):
        retention.apply_limits(layer)


def _weight_batch(view: ModelView, batch: TrainingBatch, learned_count: int) -> None:
    """Take one full step for new messages, and record what decides the next refit."""
    ham_count, spam_count = np.bincount(batch.class_indices, minlength=len(LABELS)).tolist()
    state = get_learning_state(view.layer)
    state["spam_run_length"] = (state["spam_run_length"] + spam_count) * _SPAM_RUN_DECAY**ham_count
    updater = WeightUpdater(view, batch)
    updater.update_weights(1, learned_count)
    state["has_unchecked_labels"] |= not all(message.is_correction for message in batch.messages)
    state["lost_ham_count"] += updater.lost_ham_count
    state["weight_imbalance"] += float(convert_to_margins(batch.weights, batch.class_indices).sum())
    retention.admit_to_sample(view.layer, batch.messages)


def record_removal(layer: Layer, message_ids: Sequence[int]) -> None:
    """Note whether other messages' weights have adapted to those that are being removed."""
    state = get_learning_state(layer)
    state["removal_count"] += len(message_ids)
    recent_count = _RECENT_FRACTION * sum(layer.totals.message_counts.values())
    max_settled_id = max(state["max_stepped_id"], layer.log.get_next_id() - recent_count)
    state["has_settled_removal"] |= min(message_ids) <= max_settled_id


def refresh_layer(view: ModelView) -> None:
    """Refit the layer if enough has changed since the last refit."""
    if view.settings.textbook:
        return
    layer, state = view.layer, get_learning_state(view.layer)
    counts = {label: view.get_message_count(label) for label in LABELS}
    if not all(counts.values()):  # One label alone has nothing to fit.
        state["fitted_counts"], layer.calibration = {}, {}
    elif depth := _select_refit_depth(view, counts):
        state["has_noise"], has_stepped = refit_layer(view, depth, state["has_unchecked_labels"])
        if has_stepped:
            state["max_stepped_id"] = layer.log.get_next_id() - 1
        state["fitted_counts"], state["weight_imbalance"] = counts, 0.0
        state["removal_count"] = state["lost_ham_count"] = 0
        state["has_unchecked_labels"] = state["has_settled_removal"] = False
        layer.totals.change_count = 0


def _select_refit_depth(view: ModelView, counts: dict[str, int]) -> RefitDepth | None:
    layer, state = view.layer, get_learning_state(view.layer)
    message_count = sum(layer.totals.message_counts.values())
    interval = min(max(_REFIT_FRACTION * message_count, 1), _MAX_REFIT_INTERVAL)
    growth = max(counts[label] / state["fitted_counts"].get(label, 0.5) - 1 for label in LABELS)
    # The changes since the last refit, as a multiple of those that make one due.
    urgency = max(layer.totals.change_count / interval, growth / _REFIT_FRACTION)
    is_small = message_count <= _SMALL_MESSAGE_COUNT
    has_large_removal = (
        state["has_settled_removal"] if is_small else state["removal_count"] > interval
    )
    if urgency > _LARGE_CHANGE_URGENCY or has_large_removal:
        return RefitDepth.RESTART if is_small else RefitDepth.CONVERGE
    total_weight = sum(other.counts.class_weights.sum() for other in view.layers)
    # Noisy folders supply such ham continually. Until the next refit it only spares some spam.
    is_noise_arriving = state["has_noise"] and state["has_unchecked_labels"]
    if not is_noise_arriving and _WEIGHT_PER_LOST_HAM * state["lost_ham_count"] > total_weight:
        return RefitDepth.STEP
    imbalance = state["weight_imbalance"] if is_noise_arriving else abs(state["weight_imbalance"])
    is_imbalanced = imbalance > max(_MAX_IMBALANCE, _MAX_IMBALANCE_FRACTION * total_weight)
    if urgency >= 1 or is_imbalanced or (is_small and state["removal_count"]):
        return RefitDepth.CHECK
    return None


def compute_example_scores(view: ModelView, examples: Sequence[Example]) -> Floats:
    """Return the leave-one-out log-odds of spam for examples that the layer has learned."""
    log = view.layer.log
    records = log.find_records(example.digests[0] for example in examples)
    retained = {m.digest: m for m in log.read_retained(record.id for record in records.values())}
    messages = [
        retained.get(digests[0]) or RetainedMessage(0, digests[0], label, False, len(row.keys))
        for digests, label, row in examples
    ]
    matrix = CountMatrix.from_rows([example.features for example in examples])
    scores = TrainingBatch(messages, matrix).compute_scores(view)
    return get_calibration(view).convert_to_log_odds(scores)
