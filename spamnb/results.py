"""What a stored model answers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

BIAS = "(bias)"
UNSURE = "unsure"


class Verdict(NamedTuple):
    label: str  # ham, unsure or spam; in a topic model, the likeliest label
    probability: float  # of spam; in a topic model, of the label
    score: float  # the log-odds of that probability
    subject: str = ""
    starter_only: bool = False  # the user has taught the model too little to rely on
    truncated: bool = False  # the message went past a limit, and was judged on the part read
    probabilities: Mapping[str, float] | None = None  # of a topic model: by label, likeliest first
    reasons: tuple[str, ...] = ()  # short sentences that say why, the most important first
    # What overrode the score, if anything: blocked, allowed, correspondent, reply or correction.
    rule: str = ""


class Explanation(NamedTuple):
    verdict: Verdict
    words: list[str]  # every word of the subject and body, in order
    evidence: list[tuple[str, float]]  # strongest first; with BIAS, it adds up to the score

    @classmethod
    def from_weights(
        cls, verdict: Verdict, words: list[str], names: Iterable[str], weights: Iterable[float]
    ) -> Explanation:
        """Join the weights that share a name; the bias is the rest of the score."""
        joined: defaultdict[str, float] = defaultdict(float)
        for name, weight in zip(names, weights, strict=True):
            if weight:
                joined[name] += float(weight)
        evidence = sorted(joined.items(), key=lambda pair: -abs(pair[1]))
        return cls(verdict, words, [*evidence, (BIAS, verdict.score - sum(joined.values()))])


class Report(NamedTuple):
    """How many messages a call to learn found new, moved to another label, or already knew."""

    learned: int = 0
    relabelled: int = 0
    unchanged: int = 0

    def __add__(self, other: Report) -> Report:  # type: ignore[override]
        return Report(*(a + b for a, b in zip(self, other, strict=True)))
