"""From a raw score to calibrated log-odds, and from those to ham, unsure or spam.

Every constant that decides a verdict is in this file.
"""

import math
from typing import NamedTuple

import numpy as np

from spamnb.arrays import Booleans, Floats
from spamnb.naive_bayes.calibration import fit_platt_scaling

VERDICTS = ("ham", "unsure", "spam")
# The cost of each verdict (columns) on ham and on spam (rows). A false positive costs as much as
# 20 spams in the inbox; unsure mail stays in the inbox too, so that verdict saves little.
COSTS = np.array([[0.0, 0.02, 20.0], [1.0, 0.9, 0.0]])
# The log-odds at which the verdict of least expected cost changes.
HAM_THRESHOLD, SPAM_THRESHOLD = np.log(np.diff(COSTS[0]) / -np.diff(COSTS[1])).tolist()

# Minimum message count per label. Below it, the user's model gives at most "unsure".
MIN_MESSAGE_COUNT = 10

# The slope of a well-trained model, and the precision of the priors on the slope and the bias.
_DEFAULT_SLOPE = 6.0
_PRIOR_PRECISION = (3.0, 20.0)
# All but this percentage of spam scores above `low_spam_score`, and of ham below `high_ham_score`.
_LOW_SPAM_PERCENTILE = 7
_HIGH_HAM_PERCENTILE = 97
# An outlier scores as typical mail of the other label does, and at least this far from 0.
MIN_OUTLIER_SCORE = 0.5
# Varied ham comes within about 1.6 of the spam. A gap of this raw size means that the ham is of
# one kind, such as list mail, and that other real mail would fall inside the gap.
_NARROW_HAM_GAP = 2.0
# Spam above this raw score has no residual left, so no higher one is ever required of it.
MAX_SPAM_LIKE_SCORE = 1.6
# With few ham messages, unfamiliar ham looks like spam. The threshold starts this much higher,
# and the margin decays by a factor of e for each `_SCARCITY_DECAY_COUNT` ham messages.
_SCARCITY_MARGIN = 5.0
_SCARCITY_DECAY_COUNT = 25
# Above this many spams per ham, the spam vocabulary crowds out the ham's. It stops growing at
# about `_MAX_EFFECTIVE_SPAM_COUNT` spams.
_MAX_IMBALANCE_RATIO = 4
_MAX_EFFECTIVE_SPAM_COUNT = 3000
# A mixed stream has runs of up to about 30 spams. After 130, only spam is being taught.
_STALE_SPAM_RUN_LENGTHS = (30, 130)
# The user's real mail drifts away from stale ham, while the spam counts stay current.
_STALE_MARGIN = 1.5


def _compute_shrinkage(min_message_count: int) -> float:
    """Return a factor on the log-odds: a few messages cannot show how varied a label is."""
    return (min_message_count + 4) / (min_message_count + 10)


class Calibration(NamedTuple):
    """Log-odds are `slope * raw_score + bias`. The other fields are raw scores."""

    slope: float = _DEFAULT_SLOPE * _compute_shrinkage(0)
    bias: float = 0.0
    high_ham_score: float = 0.0
    low_spam_score: float = 0.0

    @classmethod
    def from_scores(
        cls, scores: Floats, offsets: Floats, is_spam: Booleans, min_message_count: int
    ) -> Calibration:
        """Fit leave-one-out raw `scores`, for mail that is as likely to be spam as not.

        `offsets` are log-odds that are added afterwards, so they shift the percentiles.
        """
        if is_spam.all() or not is_spam.any():
            return cls()
        # Outliers are left out, so that a few wrong labels cannot flatten the slope.
        max_ham_score = max(
            np.percentile(scores[is_spam], _LOW_SPAM_PERCENTILE),
            np.percentile(scores[~is_spam], _HIGH_HAM_PERCENTILE),
            MIN_OUTLIER_SCORE,
        )
        is_used = is_spam | (scores <= max_ham_score)
        inputs, outcomes = scores[is_used], is_spam[is_used]
        # The ratio of the labels in training says nothing about the next message.
        training_log_odds = math.log((outcomes.sum() + 1) / ((~outcomes).sum() + 1))
        prior = (_DEFAULT_SLOPE, training_log_odds)
        slope, bias = fit_platt_scaling(inputs, outcomes, prior, _PRIOR_PRECISION)
        shrinkage = _compute_shrinkage(min_message_count)
        slope = shrinkage * max(slope, _DEFAULT_SLOPE / 4)
        totals = scores + offsets / slope
        return cls(
            slope,
            shrinkage * (bias - training_log_odds),
            float(np.percentile(totals[~is_spam], _HIGH_HAM_PERCENTILE)),
            float(np.percentile(totals[is_spam], _LOW_SPAM_PERCENTILE)),
        )

    def convert_to_log_odds[Score: (float, Floats)](self, raw_score: Score) -> Score:
        return raw_score * self.slope + self.bias


class DecisionThresholds(NamedTuple):
    """Log-odds below `ham` are ham, and those above `spam` are spam. `spam` may be infinite."""

    ham: float = HAM_THRESHOLD
    spam: float = SPAM_THRESHOLD

    @classmethod
    def from_model(
        cls, calibration: Calibration, ham_count: int, spam_count: int, spam_run_length: float = 0
    ) -> DecisionThresholds:
        """Raise the spam threshold where the ham learned may not represent the user's real mail.

        If that ham is narrow or stale, mail that is merely unlike it is not spam: it must score as
        known spam does. `spam_run_length` is the number of spams learned since the latest ham.
        """
        if min(ham_count, spam_count) < MIN_MESSAGE_COUNT:
            return cls(spam=math.inf)
        imbalance_ratio = min(spam_count, _MAX_EFFECTIVE_SPAM_COUNT) / ham_count
        margin = _SCARCITY_MARGIN * math.exp(-ham_count / _SCARCITY_DECAY_COUNT)
        margin += 2 * math.log(max(imbalance_ratio / _MAX_IMBALANCE_RATIO, 1))

        gap = calibration.low_spam_score - calibration.high_ham_score
        staleness = float(np.interp(spam_run_length, _STALE_SPAM_RUN_LENGTHS, (0, 1)))
        staleness *= min(imbalance_ratio, 1) ** 2
        margin += _STALE_MARGIN * staleness
        tolerance = 2 * max(_NARROW_HAM_GAP - gap, 0) * (1 - staleness)
        spam_like_score = min(calibration.low_spam_score - tolerance, MAX_SPAM_LIKE_SCORE)
        return cls(
            spam=max(SPAM_THRESHOLD + margin, calibration.convert_to_log_odds(spam_like_score))
        )

    def decide_labels(self, scores: Floats) -> list[str]:
        """Return the verdict on each score.

        >>> DecisionThresholds().decide_labels(np.array([-3.0, 3.0, 9.0]))
        ['ham', 'unsure', 'spam']
        """
        return [VERDICTS[index] for index in np.searchsorted(self, scores).tolist()]
