"""Evaluation metrics, as plain values that JSON can hold. An undefined metric is None."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from spamnb.arrays import Booleans, Floats, Integers
from spamnb.naive_bayes.probability import compute_sigmoid
from spamnb.spam.decision import VERDICTS
from spamnb.spam.scoring import LABELS

Metrics = dict[str, Any]

_BIN_COUNT = 10


def compute_metrics(
    labels: Sequence[str], classes: Sequence[str], probabilities: Floats
) -> Metrics:
    """Return any classifier's metrics. `probabilities` has a row per label and a column per class.

    A true label that is not in `classes` has probability 0.

    >>> probabilities = np.array([[0.9, 0.1], [0.6, 0.4], [0, 1]])
    >>> metrics = compute_metrics(["a", "b", "b"], ["a", "b"], probabilities)
    >>> metrics["classes"]["a"]["precision"], metrics["confusion"]["b"]
    (0.5, {'a': 1, 'b': 1})
    """
    names = [*classes, *sorted(set(labels) - set(classes))]
    true_indices, predicted_indices = _find_columns(labels, names), probabilities.argmax(axis=1)
    true_probabilities = _get_true_probabilities(labels, classes, probabilities)
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (true_indices, predicted_indices), 1)
    precision, recall, f1, example_counts = precision_recall_fscore_support(
        true_indices,
        predicted_indices,
        labels=range(len(names)),
        average=None,
        zero_division=np.nan,
    )
    return {
        "examples": len(labels),
        "accuracy": float(np.mean(true_indices == predicted_indices)),
        "macro_f1": float(np.nanmean(f1)),
        # Unlike scikit-learn's log loss, this accepts a set in which a label is missing or new.
        "log_loss": float(-np.log(true_probabilities.clip(np.finfo(float).eps, 1)).mean()),
        "classes": {
            name: {
                "precision": _convert_nan(precision[index]),
                "recall": _convert_nan(recall[index]),
                "examples": int(example_counts[index]),
            }
            for index, name in enumerate(names)
        },
        "confusion": {
            name: dict(zip(names, row, strict=True))
            for name, row in zip(names, confusion.tolist(), strict=True)
        },
    }


def compute_spam_metrics(is_spam: ArrayLike, scores: ArrayLike, verdicts: Sequence[str]) -> Metrics:
    """Return a spam filter's metrics, from its calibrated log-odds and its verdicts.

    >>> metrics = compute_spam_metrics([False, True, True], [-5, 1, 9], ["ham", "unsure", "spam"])
    >>> [metrics[name] for name in ("one_minus_roca_percent", "ham_lost", "spam_missed")]
    [0.0, 0.0, 0.5]
    """
    is_spam, scores = np.asarray(is_spam, bool), np.asarray(scores, float)
    predicted_labels = np.asarray(verdicts)
    # Ranked by score, since probabilities near 1 round to a tie.
    area = roc_auc_score(is_spam, scores) if 0 < is_spam.sum() < len(is_spam) else np.nan
    return {
        "one_minus_roca_percent": _convert_nan(100 * (1 - area)),
        "ham_lost": _compute_rate(predicted_labels[~is_spam] == "spam"),
        "spam_missed": _compute_rate(predicted_labels[is_spam] != "spam"),
        "unsure": _compute_rate(predicted_labels == "unsure"),
        "calibration_error": compute_calibration_error(is_spam, compute_sigmoid(scores)),
        "verdicts": {
            label: {verdict: int(np.sum(predicted_labels[mask] == verdict)) for verdict in VERDICTS}
            for label, mask in zip(LABELS, (~is_spam, is_spam), strict=True)
        },
    }


def compute_calibration_error(outcomes: ArrayLike, probabilities: Floats) -> float:
    """Return the expected calibration error, over bins of equal width.

    >>> compute_calibration_error([True, False, False, False], np.full(4, 0.75))
    0.5
    """
    bin_indices = np.minimum((probabilities * _BIN_COUNT).astype(int), _BIN_COUNT - 1)
    differences = np.bincount(bin_indices, probabilities - np.asarray(outcomes, float))
    return float(np.abs(differences).sum() / len(probabilities))


def rank_misclassifications(
    labels: Sequence[str], classes: Sequence[str], probabilities: Floats
) -> list[int]:
    """Return the rows where another class is likelier than the label, by the label's probability.

    >>> rank_misclassifications("aaa", "ab", np.array([[0.4, 0.6], [0.5, 0.5], [0.1, 0.9]]))
    [2, 0]
    """
    true_probabilities = _get_true_probabilities(labels, classes, probabilities)
    rows = np.flatnonzero(true_probabilities < probabilities.max(axis=1))
    ranked_rows: list[int] = rows[np.argsort(true_probabilities[rows], kind="stable")].tolist()
    return ranked_rows


def _find_columns(labels: Sequence[str], classes: Sequence[str]) -> Integers:
    """A label that is not in `classes` has the column -1."""
    columns = {name: column for column, name in enumerate(classes)}
    return np.array([columns.get(label, -1) for label in labels], np.intp)


def _get_true_probabilities(
    labels: Sequence[str], classes: Sequence[str], probabilities: Floats
) -> Floats:
    columns = _find_columns(labels, classes)
    return np.where(columns < 0, 0, probabilities[np.arange(len(columns)), columns])


def _compute_rate(flags: Booleans) -> float | None:
    return float(flags.mean()) if flags.size else None


def _convert_nan(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
