"""Fit the starter's sender model: categorical naive Bayes with one weight for each column."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from starter_sources import FOLD_COUNT, HOUSEHOLD_HAM, SHIPPING, Sample, get_sender_domain

from spamnb.arrays import Keys
from spamnb.naive_bayes.feature_weights import ScoredRows, fit_feature_weights
from spamnb.naive_bayes.smoothing import compute_log_likelihood
from spamnb.senders.domains import DomainKind
from spamnb.senders.features import describe_sender
from spamnb.senders.sender import identify_sender
from spamnb.spam.scoring import HAM, LABELS, SPAM
from spamnb.spam.starter import Starter

_ALPHA = 2.0
# Discounts the examples against the prior that holds the columns' weights together, so that no
# rare column is switched off or relied on alone.
_EXAMPLE_DISCOUNT = 0.2
# Brings the word score to the scale of a column's log ratio, since all weights share that prior.
_WORD_SCALE = 6.0
# The corpora's shops are mostly large ones. Each also counts, this much, as if it were unlisted.
_UNLISTED_COPY_WEIGHT = 0.2


class SenderExample(NamedTuple):
    tokens: Sequence[str]
    word_score: float  # From a word model that was fitted without this example's fold.
    class_index: int
    weight: float
    fold: int


def create_sender_examples(samples: list[Sample], word_scores: list[float]) -> list[SenderExample]:
    """Divide each group's weight among its samples, with less for a frequent sender domain."""
    keys = [(sample.group, get_sender_domain(sample.message)) for sample in samples]
    domain_counts, group_totals = Counter(keys), defaultdict[object, float](float)
    weights = [domain_counts[key] ** -0.5 if key[1] else 1.0 for key in keys]
    for sample, weight in zip(samples, weights, strict=True):
        group_totals[sample.group] += weight
    examples = []
    for (message, group, fold), weight, score in zip(samples, weights, word_scores, strict=True):
        weight *= group.sender_weight / group_totals[group]
        sender = identify_sender(message)
        tokens = describe_sender(sender, message) if sender else []
        examples.append(SenderExample(tokens, score, LABELS.index(group.label), weight, fold))
        if sender and group in (HOUSEHOLD_HAM, SHIPPING):
            domain = sender.author.domain._replace(kind=DomainKind.UNLISTED)
            sender = sender._replace(author=sender.author._replace(domain=domain))
            tokens, weight = describe_sender(sender, message), weight * _UNLISTED_COPY_WEIGHT
            examples.append(examples[-1]._replace(tokens=tokens, weight=weight))
    return [example for example in examples if example.weight]


def fit_starter(word_entries: Keys, examples: list[SenderExample]) -> Starter:
    """Fit the weights of the columns and of the word score on out-of-fold log ratios."""
    log_ratios = _compute_log_ratios(examples)
    columns = sorted(set(map(_get_column, log_ratios)))
    fold_log_ratios = [
        _compute_log_ratios([example for example in examples if example.fold != fold])
        for fold in range(FOLD_COUNT)
    ]
    log_factors = np.zeros((len(columns) + 1, len(LABELS), len(examples)))
    for row, example in enumerate(examples):
        log_factors[-1, SPAM, row] = _WORD_SCALE * example.word_score
        for token in example.tokens:
            log_ratio = fold_log_ratios[example.fold].get(token, 0.0)
            log_factors[columns.index(_get_column(token)), SPAM, row] = log_ratio
    class_indices = np.array([example.class_index for example in examples])
    sample_weights = _EXAMPLE_DISCOUNT * np.array([example.weight for example in examples])
    rows = ScoredRows(log_factors, np.zeros(len(LABELS)), class_indices, sample_weights)
    weights, biases = fit_feature_weights(rows)
    token_weights = {
        token: round(float(weights[columns.index(_get_column(token))] * log_ratio), 3)
        for token, log_ratio in log_ratios.items()
    }
    word_slope, bias = _WORD_SCALE * weights[-1], biases[SPAM] - biases[HAM]
    return Starter(word_entries, round(float(word_slope), 3), round(float(bias), 3), token_weights)


def _compute_log_ratios(examples: list[SenderExample]) -> dict[str, float]:
    """Return log P(token | spam) - log P(token | ham), among the examples that have a sender."""
    counts = defaultdict[str, np.ndarray](lambda: np.zeros(len(LABELS)))
    totals = np.zeros(len(LABELS))
    for example in examples:
        totals[example.class_index] += example.weight * bool(example.tokens)
        for token in example.tokens:
            counts[token][example.class_index] += example.weight
    # With equal totals, smoothing draws a rare token's ratio towards 0 and not towards one label.
    scales = totals.mean() / totals
    return {
        token: float(np.diff(compute_log_likelihood(count * scales, totals.mean(), _ALPHA, 2))[0])
        for token, count in counts.items()
    }


def _get_column(token: str) -> str:
    return token.partition("=")[0]
