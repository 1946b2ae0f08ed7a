"""Self-training: a model labels the unlabelled texts that it is surest of, and learns them."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spamnb.arrays import Floats, Integers
from spamnb.features.matrix import FeatureVector
from spamnb.naive_bayes.count_table import CountTable
from spamnb.topics.predictor import TopicPredictor
from spamnb.topics.scoring import iterate_matrices

# The fraction of the texts that each round labels. Every round starts again from the true labels.
_ROUND_FRACTIONS = (0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 0.9)
_HALF_WEIGHT_TEXTS = 100  # With this many true labels per class, a pseudo-label weighs a half.


class PseudoLabel(NamedTuple):
    row_index: int
    label: str
    weight: float


def assign_pseudo_labels(
    predictor: TopicPredictor, rows: Iterable[FeatureVector]
) -> list[PseudoLabel]:
    """Return a label for most of the unlabelled `rows`. The predictor's counts are unchanged."""
    scorer, labels = predictor.create_scorer(), predictor.labels
    matrices = list(iterate_matrices(rows, len(labels)))
    row_count = sum(matrix.row_count for matrix in matrices)
    if len(labels) < 2 or not row_count:
        return []
    class_indices = np.array([predictor.class_indices[label] for label in labels])
    # Quotas stop a class from absorbing the others as its errors accumulate.
    quotas = row_count * (scorer.text_counts + 1) / (scorer.text_counts + 1).sum()
    # A power of two keeps the counts exact.
    weight = 0.5 ** min(round(math.log2(1 + scorer.text_counts.mean() / _HALF_WEIGHT_TEXTS)), 6)
    labelled_run, offsets = scorer.counts.table.merge_runs(), [m.row_count for m in matrices]
    splits = np.cumsum(offsets)[:-1]
    classes, weights = np.zeros(row_count, np.intp), np.zeros(row_count)
    for fraction in _ROUND_FRACTIONS:
        counts = replace(
            scorer.counts,
            table=CountTable(labelled_run),
            class_totals=scorer.counts.class_totals.copy(),
            class_weights=scorer.counts.class_weights.copy(),
        )
        batches = np.split(class_indices[classes], splits), np.split(weights, splits)
        for matrix, batch_classes, batch_weights in zip(matrices, *batches, strict=True):
            counts.add_counts(matrix, batch_classes, batch_weights)
        counts.table.merge_runs()
        round_scorer = replace(scorer, counts=counts)
        # A copy of the matrix does not retain its columns, which take half as much memory again.
        scores = np.concatenate([round_scorer.compute_scores(replace(m)) for m in matrices])
        has_evidence = (scores != round_scorer.compute_log_prior()).any(axis=1)
        classes, (second, best) = scores.argmax(axis=1), np.sort(scores)[:, -2:].T
        margins = (best - second) * has_evidence
        weights = weight * _select_confident(classes, margins, fraction * quotas)
    return [
        PseudoLabel(row, labels[classes[row]], weight) for row in np.flatnonzero(weights).tolist()
    ]


def _select_confident(classes: Integers, margins: Floats, quotas: Floats) -> Floats:
    """Return 1 for the rows of largest positive margin in each class, up to its quota; else 0."""
    order = np.lexsort((-margins, classes))
    ranks = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    selection = np.zeros(len(order))
    selection[order] = (ranks < quotas[classes[order]]) & (margins[order] > 0)
    return selection
