"""The site's and a user's layers as one spam model: their counts add."""

from functools import reduce
from operator import add

from spamnb.arrays import Keys
from spamnb.models.view import ModelView
from spamnb.naive_bayes.counts import DenseCounts
from spamnb.spam.decision import Calibration, DecisionThresholds
from spamnb.spam.learning_state import get_learning_state
from spamnb.spam.scoring import LABELS
from spamnb.storage.layer import Layer


def get_counts(view: ModelView, keys: Keys) -> DenseCounts:
    """Return the sum of all layers' counts of `keys`."""
    for layer in view.layers:
        layer.counts.expand_classes(len(LABELS))
    return reduce(add, (layer.counts.get_counts(keys) for layer in view.layers))


def get_calibration(view: ModelView) -> Calibration:
    if view.settings.textbook:
        return Calibration(slope=1.0)
    return Calibration(**_get_calibrated_layer(view).calibration)


def get_thresholds(view: ModelView) -> DecisionThresholds:
    ham_count, spam_count = map(view.get_message_count, LABELS)
    spam_run_length = get_learning_state(_get_calibrated_layer(view))["spam_run_length"]
    calibration = get_calibration(view)
    return DecisionThresholds.from_model(calibration, ham_count, spam_count, spam_run_length)


def count_rarer_label(layer: Layer) -> int:
    return min(layer.totals.message_counts.get(label, 0) for label in LABELS)


def _get_calibrated_layer(view: ModelView) -> Layer:
    """Return the layer whose own messages best show how both labels score."""
    return max(view.layers, key=count_rarer_label)
