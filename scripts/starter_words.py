"""Fit the starter's word model: discriminative multinomial naive Bayes (Su and others, 2008)."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np

from spamnb.arrays import Floats, Integers, Keys
from spamnb.features.key_index import SortedKeyIndex
from spamnb.features.matrix import CountMatrix, FeatureVector
from spamnb.mail.message import Message
from spamnb.models.view import Settings
from spamnb.naive_bayes.counts import DenseCounts
from spamnb.naive_bayes.probability import compute_sigmoid
from spamnb.spam.features import MailExtractor, TokenizedMessages
from spamnb.spam.scoring import LENGTH_OFFSET, SPAM, compute_length_norm, compute_log_ratios
from spamnb.spam.starter import encode_word_entries

# A feature that fewer messages have might identify one of them.
MIN_DOCUMENT_FREQUENCY = 4
MAX_FEATURE_COUNT = 200_000  # 8 bytes each.
# More smoothing than a user's model has, because the starter meets mail unlike its own.
_SETTINGS = Settings(alpha=0.3)
_RESIDUAL_SLOPE = 1.4
_TYPICAL_LENGTH = 300


class WordExample(NamedTuple):
    features: FeatureVector
    class_index: int
    weight: float


def extract_word_features(messages: Iterable[Message]) -> list[FeatureVector]:
    """Extract without headers: in these corpora they identify the source, and so the label."""
    rows = []
    for batch in batched((message._replace(headers={}) for message in messages), 256, strict=False):
        rows += TokenizedMessages(batch, MailExtractor()).count_features().split_rows()
    return rows


def fit_word_entries(examples: list[WordExample]) -> Keys:
    """Count each example once, in a shuffled order, weighted by its residual at that time."""
    keys = _select_keys(examples)
    key_index = SortedKeyIndex(keys)
    model = DenseCounts(np.zeros((len(keys), 2)), np.zeros(2), np.ones(2), len(keys))
    order = np.random.default_rng(0).permutation(len(examples))
    for batch in batched((examples[index] for index in order), 128, strict=False):
        rows, class_indices, weights = zip(*batch, strict=True)
        matrix = CountMatrix.from_rows(rows)
        columns = key_index.find_indices(matrix.entry_keys)
        is_selected = keys[columns] == matrix.entry_keys
        matrix, columns = matrix.select_entries(is_selected), columns[is_selected]
        _add_batch(model, matrix, columns, np.array(class_indices), np.array(weights))
    return encode_word_entries(keys, compute_log_ratios(model, _SETTINGS.alpha))


def _select_keys(examples: list[WordExample]) -> Keys:
    all_keys = np.concatenate([example.features.keys for example in examples])
    keys, frequencies = np.unique(all_keys, return_counts=True)
    most_frequent = np.argsort(-frequencies, kind="stable")[:MAX_FEATURE_COUNT]
    return np.sort(keys[most_frequent[frequencies[most_frequent] >= MIN_DOCUMENT_FREQUENCY]])


def _add_batch(
    model: DenseCounts,
    matrix: CountMatrix,
    columns: Integers,
    class_indices: Integers,
    weights: Floats,
) -> None:
    """`columns` has the row of `model.counts` for each entry of `matrix`."""
    entry_counts = replace(model, counts=model.counts.take(columns, axis=0))
    scores = matrix.sum_rows(compute_log_ratios(entry_counts, _SETTINGS.alpha))
    scores *= compute_length_norm(matrix.row_lengths, _SETTINGS)
    residuals = compute_sigmoid(_RESIDUAL_SLOPE * np.where(class_indices == SPAM, -scores, scores))
    # A short message has few features to carry its label, so each carries more.
    weights = weights * residuals * np.sqrt(_TYPICAL_LENGTH / (matrix.row_lengths + LENGTH_OFFSET))
    cells = 2 * columns + matrix.repeat_by_row(class_indices)
    np.add.at(model.counts.reshape(-1), cells, matrix.repeat_by_row(weights))
    model.class_totals += np.bincount(class_indices, weights * matrix.row_lengths, 2)
