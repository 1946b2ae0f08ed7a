"""Convert a verdict to the form that mail systems read: SpamAssassin's points and headers."""

import math
from typing import NamedTuple

from spamnb.delivery.headers import add_headers, remove_verdict_headers
from spamnb.spam.decision import SPAM_THRESHOLD
from spamnb.spam.filter import SpamFilter

REQUIRED_POINTS = 5.0
MAX_POINTS = 99.9
# The Generic Test for Unsolicited Bulk Email is always spam, so that an installation can be tested.
GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"


class DeliveryVerdict(NamedTuple):
    label: str
    probability: float
    points: float
    flags: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()

    @property
    def is_spam(self) -> bool:
        return self.label == "spam"

    @property
    def symbols(self) -> str:
        """The label and flags in the form of SpamAssassin's rule names."""
        names = (f"spamnb-{self.label}", *self.flags)
        return ",".join(names).upper().replace("-", "_")

    @property
    def summary(self) -> str:
        return "; ".join((self.label, f"probability={self.probability:.4f}", *self.flags))


def classify_for_delivery(spam_filter: SpamFilter, raw: bytes) -> DeliveryVerdict:
    """Classify a message that is moved or rejected if its label is spam."""
    if GTUBE in raw:
        return DeliveryVerdict("spam", 1.0, 1000.0, ("gtube",), ("it contains the GTUBE string",))
    verdict, thresholds = spam_filter.classify_with_thresholds(raw)
    label, flags = verdict.label, []
    if verdict.starter_only:
        # The starter was not trained on this user's mail, so its score alone must not move any.
        label = "unsure" if label == "spam" else label
        flags.append("starter-only")
    if verdict.truncated:
        flags.append("truncated")
    # The threshold is infinite until the model has enough messages of each label.
    spam_threshold = thresholds.spam if math.isfinite(thresholds.spam) else SPAM_THRESHOLD
    points = convert_to_points(verdict.score, label, spam_threshold)
    return DeliveryVerdict(label, verdict.probability, points, tuple(flags), verdict.reasons)


def convert_to_points(score: float, label: str, spam_threshold: float) -> float:
    """Scale the log-odds `score` so that `spam_threshold` is 5.0, and clamp it to match `label`.

    Exim ignores the label, and compares the printed points with 5.0.

    >>> [convert_to_points(*verdict, 4.0) for verdict in [(8, "spam"), (3.99, "unsure")]]
    [10.0, 4.9]
    """
    lower_bound, upper_bound = (
        (REQUIRED_POINTS, MAX_POINTS) if label == "spam" else (-MAX_POINTS, REQUIRED_POINTS - 0.1)
    )
    return round(max(lower_bound, min(REQUIRED_POINTS * score / spam_threshold, upper_bound)), 1)


def replace_verdict_headers(raw: bytes, verdict: DeliveryVerdict, is_trial: bool) -> bytes:
    """Return `raw` with the headers for `verdict`: only X-Spamnb if `is_trial`."""
    spamassassin_headers = [
        *(["X-Spam-Flag: YES"] if verdict.is_spam else []),
        f"X-Spam-Status: {'Yes' if verdict.is_spam else 'No'}, score={verdict.points:.1f}"
        f" required={REQUIRED_POINTS} tests={verdict.symbols}",
    ]
    headers = [*([] if is_trial else spamassassin_headers), f"X-Spamnb: {verdict.summary}"]
    return add_headers(remove_verdict_headers(raw, is_trial), headers)
