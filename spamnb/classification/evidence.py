"""Sum an explanation's evidence by the part of the message that it came from."""

from spamnb.results import Explanation

PARTS = ("subject", "body", "headers", "sender")

# A feature's name is "FIELD: TEXT", or only the text if it is a word of the body.
_PARTS_BY_FIELD = {
    "subject": "subject",
    **dict.fromkeys(("link", "attachment", "length", "disguise"), "body"),
    **dict.fromkeys(("sender", "from", "reply-to", "return-path"), "sender"),
}


def sum_evidence(explanation: Explanation) -> dict[str, float]:
    """Return the total weight of each of `PARTS`, and the bias. They add up to the score."""
    verdict, _, (*evidence, (_, bias)) = explanation
    if verdict.probabilities is not None:  # A topic model reads a message as one text.
        return {"text": verdict.score - bias, "bias": bias}
    totals = dict.fromkeys(PARTS, 0.0)
    for name, weight in evidence:
        field, separator, _ = name.partition(": ")
        if separator and field[:1].isalpha():
            totals[_PARTS_BY_FIELD.get(field, "headers")] += weight
        else:
            totals["body"] += weight
    return totals | {"bias": bias}
