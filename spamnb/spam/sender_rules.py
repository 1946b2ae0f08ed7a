"""Correspondents and the allow and block lists: the rules that take precedence over a score."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from spamnb.mail.message import Message
from spamnb.models.examples import compute_digests
from spamnb.models.view import ModelView
from spamnb.senders.authentication import Authentication
from spamnb.senders.entries import Entry, EntryKind, SenderHashes, hash_name
from spamnb.senders.sender import Sender
from spamnb.storage.layer import Layer

_LIST_KINDS = (EntryKind.BLOCK, EntryKind.ALLOW)


class Rule(StrEnum):
    """The values of `Verdict.rule`."""

    BLOCKED = "blocked"
    ALLOWED = "allowed"
    CORRESPONDENT = "correspondent"
    REPLY = "reply"
    CORRECTION = "correction"  # The user marked as spam a message that a rule would pass.

    @property
    def label(self) -> str:
        return "spam" if self in (Rule.BLOCKED, Rule.CORRECTION) else "ham"


RULE_REASONS = frozendict(
    {
        Rule.BLOCKED: "this sender is on the block list",
        Rule.ALLOWED: "this sender is on the allow list",
        Rule.CORRESPONDENT: "you have written to this sender",
        Rule.REPLY: "it replies to a message that you sent",
        Rule.CORRECTION: "you marked this message as spam",
    }
)


def find_rules(
    view: ModelView,
    raw_messages: Sequence[bytes],
    messages: Sequence[Message],
    senders: Sequence[Sender | None],
) -> dict[int, Rule]:
    """Return the rule for each message that has one, by index."""
    candidates = [
        (index, sender, SenderHashes.from_message(message, sender.author.address))
        for index, (message, sender) in enumerate(zip(messages, senders, strict=True))
        if sender
    ]
    all_hashes = [value for _, _, hashes in candidates for value in hashes.list_hashes()]
    entries_by_layer = [layer.senders.find_entries(all_hashes) for layer in reversed(view.layers)]
    rules = {}
    for index, sender, hashes in candidates:
        if rule := _match_rule(sender, hashes, entries_by_layer):
            is_corrected = rule.label == "ham" and _is_corrected_to_spam(view, raw_messages[index])
            rules[index] = Rule.CORRECTION if is_corrected else rule
    return rules


def _match_rule(
    sender: Sender, hashes: SenderHashes, entries_by_layer: list[set[Entry]]
) -> Rule | None:
    """`entries_by_layer` has the user's entries first, which take precedence over the site's."""
    # Of several authors, the receiving side may have verified another than the first.
    is_suspect = sender.authentication is Authentication.FORGED or sender.author.address_count > 1
    for entries in filter(None, entries_by_layer):
        for name_hash in hashes.names:
            if (name_hash, EntryKind.BLOCK) in entries:
                return Rule.BLOCKED
            if (name_hash, EntryKind.ALLOW) in entries and not is_suspect:
                return Rule.ALLOWED
    if is_suspect:
        return None
    entries = entries_by_layer[0]  # Sent mail counts only in the layer that learned it.
    is_own_address = (hashes.mailbox, EntryKind.OWN_ADDRESS) in entries
    if (hashes.mailbox, EntryKind.RECIPIENT) in entries and not is_own_address:
        return Rule.CORRESPONDENT
    if any((reference, EntryKind.SENT_MESSAGE) in entries for reference in hashes.references):
        return Rule.REPLY
    return None


def _is_corrected_to_spam(view: ModelView, raw: bytes) -> bool:
    digests = compute_digests(raw, view.has_format_1_digests)
    records = view.layer.log.find_records(digests).values()
    return any(record.is_correction and record.label == "spam" for record in records)


def find_new_entries(layer: Layer, entries: set[Entry]) -> set[Entry]:
    """Return those of `entries` that `layer` does not have."""
    return entries - layer.senders.find_entries(value for value, _ in entries)


def add_list_entries(layer: Layer, names: Iterable[str], kind: EntryKind) -> None:
    """Put canonical `names` on the allow or block list, and take them off the other."""
    for name in names:
        layer.senders.delete_entries((hash_name(name), other_kind) for other_kind in _LIST_KINDS)
        layer.senders.insert_entries([(hash_name(name), kind)], name)


def find_removable_entries(layer: Layer, name: str) -> set[Entry]:
    """Return the list entries of the canonical `name`, and its entry as a correspondent."""
    entries = layer.senders.find_entries([hash_name(name)])
    return {entry for entry in entries if entry[1] != EntryKind.OWN_ADDRESS}
