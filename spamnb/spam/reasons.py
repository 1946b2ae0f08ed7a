"""The short sentences that say why a message got its verdict. None quotes the message."""

from collections.abc import Mapping, Sequence

from spamnb.senders.authentication import Authentication
from spamnb.senders.sender import Sender

# Evidence below these log-odds is not worth a sentence.
_MIN_LOG_ODDS = 0.6
_MAX_SENDER_REASONS = 3

_AUTHENTICATION_FAILED = "authentication failed, so the sender's address may be forged"
_WEAK_EVIDENCE = "there is little evidence either way"
_CONTENT_REASONS = ("its content resembles real mail", "its content resembles spam")

# For each sender token that has one: whether it argues for spam, and its sentence.
SENDER_REASONS = frozendict(
    {
        f"sender: {token}": (is_spam_evidence, sentence)
        for is_spam_evidence, sentences in {
            False: {
                "domain=popular": "the sender's domain is well known",
                "domain=established": "the sender's domain is an established site",
                "authentication=pass, listed": "the sender's domain is authenticated",
                "name=matches domain, listed": "the sender's name matches its domain",
                "name=matches domain, unlisted": "the sender's name matches its domain",
                "local part=domain": "the sender's address repeats its domain's name",
                "own links=some, listed": "it links to the sender's own well-known site",
                "other links=all listed": "it links to well-known sites",
                "unsubscribe=one click, listed": "it offers one-click unsubscribe",
                "signing domain=own and other": "it has signatures of the sender and a provider",
                "thread=reply": "it is part of a conversation",
            },
            True: {
                "domain=new suffix": "the sender's domain is unknown, with a suffix common in spam",
                "domain=shared": "the sender uses a subdomain that anyone can get",
                "authentication=no pass, unlisted": "the sender's domain is not authenticated",
                "name=organization, unlisted": "the sender's name does not match its domain",
                "name=organization, free mail": "it names an organization but uses free mail",
                "name style=decorated": "the sender's name is decorated with symbols",
                "local part=generated, unlisted": "the sender's address looks machine-generated",
                "own links=none, unlisted": "none of its links goes to the sender's domain",
                "other links=none listed": "it links to little-known sites",
                "recipient=undisclosed": "its recipients are undisclosed",
                "recipient=same as sender": "it is addressed to its own sender",
                "recipient=domain in heading": "its sender or subject names your own domain",
                "reply-to=other free mail": "replies go to a different free mail address",
                "thread=reply to nothing": "its subject says Re:, but it refers to no message",
                "reply-to=other domain": "replies go to a different domain",
            },
        }.items()
        for token, sentence in sentences.items()
    }
)


def list_reasons(
    label: str,
    content_score: float,
    sender: Sender | None,
    sender_tokens: Sequence[str],
    sender_weights: Mapping[str, float],
) -> tuple[str, ...]:
    """Return the evidence for `label`, strongest first; for "unsure", that on both sides.

    `sender_weights` has the log-odds of each of `sender_tokens`; `content_score` is all the rest.
    """
    evidence = []
    for token in sender_tokens:
        weight = sender_weights.get(token, 0.0)
        if abs(weight) >= _MIN_LOG_ODDS and token in SENDER_REASONS:
            is_spam_evidence, sentence = SENDER_REASONS[token]
            if is_spam_evidence == (weight > 0) and _is_relevant(label, weight):
                evidence.append((abs(weight), sentence))
    evidence = sorted(evidence, reverse=True)[:_MAX_SENDER_REASONS]
    if abs(content_score) >= _MIN_LOG_ODDS and _is_relevant(label, content_score):
        evidence.append((abs(content_score), _CONTENT_REASONS[content_score > 0]))
    reasons = [sentence for _, sentence in sorted(evidence, reverse=True)]
    # This also tells the user why a correspondent or an allowed sender was not protected.
    if sender and sender.authentication is Authentication.FORGED:
        reasons.insert(len(reasons) if label == "ham" else 0, _AUTHENTICATION_FAILED)
    return tuple(reasons) or (_WEAK_EVIDENCE,)


def _is_relevant(label: str, log_odds: float) -> bool:
    return label != ("ham" if log_odds > 0 else "spam")
