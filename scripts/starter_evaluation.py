"""Measure starters that were each fitted without one fold, on the mail of that fold."""

from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
from mail_corpora import print_table
from sklearn.metrics import roc_auc_score
from starter_sources import (
    HOUSEHOLD_HAM,
    HOUSEHOLD_SPAM,
    LIST_HAM,
    LIST_SPAM,
    NO_FOLD,
    PHISHING,
    Group,
    Sample,
    read_household,
)

from spamnb.senders.features import describe_sender
from spamnb.senders.sender import identify_sender
from spamnb.spam.decision import VERDICTS, DecisionThresholds
from spamnb.spam.filter import SpamFilter
from spamnb.spam.starter import Starter

_RANKED_PAIRS = ((HOUSEHOLD_HAM, HOUSEHOLD_SPAM), (HOUSEHOLD_HAM, PHISHING), (LIST_HAM, LIST_SPAM))


def print_untrained_results(
    samples: list[Sample], word_scores: list[float], fold_starters: list[Starter]
) -> None:
    scores = defaultdict[Group, list[float]](list)
    for (message, group, fold), word_score in zip(samples, word_scores, strict=True):
        if fold != NO_FOLD:
            starter, sender = fold_starters[fold], identify_sender(message)
            tokens = describe_sender(sender, message) if sender else []
            sender_score = sum(starter.sender_weights.get(token, 0.0) for token in tokens)
            scores[group].append(starter.bias + starter.word_slope * word_score + sender_score)
    rows = []
    for group in sorted(scores, key=lambda group: (group.label, -group.sender_weight)):
        counts = Counter(DecisionThresholds().decide_labels(np.array(scores[group])))
        rates = [f"{counts[verdict] / counts.total():.1%}" for verdict in VERDICTS]
        rows.append([group.name, counts.total(), *rates])
    print_table("Untrained, held out", ["Messages", "Called ham", "Unsure", "Called spam"], rows)
    rows = [
        [f"{ham.name}; {spam.name}", _format_roca(scores[ham], scores[spam])]
        for ham, spam in _RANKED_PAIRS
    ]
    print_table("Untrained, held out", ["(1-ROCA)%"], rows)


def print_online_results(corpora: Path, fold_starters: list[Starter]) -> None:
    """Classify and then learn each household mail, with the starter that lacks its domain."""
    rows = []
    for name, has_starter in (("With the starter", True), ("`--no-starter`", False)):
        scores, spam_counts = defaultdict[str, list[float]](list), Counter[str]()
        with SpamFilter(":memory:", starter=has_starter) as spam_filter:
            for raw, (_, group, fold) in read_household(corpora):
                with patch.object(Starter, "load", return_value=fold_starters[fold]):
                    verdict = spam_filter.classify(raw)
                    spam_filter.learn(raw, group.label)
                scores[group.label].append(verdict.score)
                spam_counts[group.label] += verdict.label == "spam"
        caught = f"{spam_counts['spam'] / len(scores['spam']):.0%}"
        lost = f"{spam_counts['ham']} of {len(scores['ham'])}"
        rows.append([name, _format_roca(scores["ham"], scores["spam"]), caught, lost])
    print_table("Online, household", ["(1-ROCA)%", "Spam caught", "Ham called spam"], rows)


def _format_roca(ham_scores: list[float], spam_scores: list[float]) -> str:
    is_spam = [False] * len(ham_scores) + [True] * len(spam_scores)
    return f"{100 * (1 - roc_auc_score(is_spam, ham_scores + spam_scores)):.2f}"
