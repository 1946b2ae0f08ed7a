"""The features of a mail."""

import string
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from spamnb.arrays import Integers, Keys, concatenate_ranges
from spamnb.features.extractor import EXTRACTOR_VERSION
from spamnb.features.matrix import CountMatrix
from spamnb.features.stems import find_stem_keys
from spamnb.mail.headers import decode_header, strip_spam_tag
from spamnb.mail.message import Message, read_message
from spamnb.senders.features import describe_sender, iterate_identity_tokens
from spamnb.senders.sender import identify_sender
from spamnb.tokenization.hashing import combine_hashes, hash_namespace, hash_tokens
from spamnb.tokenization.words import tokenize_texts

# Only these are read, so no filter's verdict and no mail client's state can leak the label.
_HEADER_NAMES = """from reply-to sender return-path to cc message-id in-reply-to received list-id
    list-unsubscribe precedence x-mailer user-agent x-priority content-type
    content-transfer-encoding"""
HEADERS = {name.encode(): name for name in _HEADER_NAMES.split()}
_MAX_HEADER_BYTES = 1000
_NO_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))

# A mail states its purpose early: its first tokens count again, and its first words as stems.
_PREFIX_LENGTHS = (30, 10)
_MAX_STEMMED_TOKENS = 150
# Later pairs add to a model's size, but not to its accuracy.
_MAX_PAIRED_TOKENS = 1000


class MailExtractor(NamedTuple):
    """The spam model's `FeatureExtractor`. With `textbook`, it counts the words and no more."""

    textbook: bool = False
    dictionary: str = ""
    version: int = EXTRACTOR_VERSION

    def extract_features(self, messages: Sequence[bytes]) -> CountMatrix:
        return TokenizedMessages([read_message(raw) for raw in messages], self).count_features()

    def get_feature_names(self, message: bytes) -> dict[int, str]:
        return TokenizedMessages([read_message(message)], self).get_feature_names()


class FeatureGroup(NamedTuple):
    """One kind of feature, for the first tokens of the first fields. A key is of `width` tokens."""

    key_counts: Integers  # By field.
    keys: Keys
    width: int = 1


class TokenizedMessages:
    """A batch of messages, tokenized field by field.

    With `include_sender_tokens`, extractor version 1 also has the tokens that the starter needs.
    """

    def __init__(
        self,
        messages: Sequence[Message],
        extractor: MailExtractor,
        include_sender_tokens: bool = False,
    ) -> None:
        self.messages = messages
        self.senders = list(map(identify_sender, messages))
        self.sender_tokens: list[Sequence[str]] = [()] * len(messages)
        self._is_textbook = extractor.textbook
        subjects = [strip_spam_tag(message.subject) for message in messages]
        # The bodies come first, each with its subject in front.
        fields = [(row, "", f"{subjects[row]}\n{m.text}") for row, m in enumerate(messages)]
        if not extractor.textbook:
            for row, message in enumerate(messages):
                fields += _list_other_fields(row, message, subjects[row])
        rows, self._field_names, texts = zip(*fields, strict=True)
        self._tokens = tokenize_texts(
            texts, extractor.dictionary, not extractor.textbook, extractor.version
        )
        self._disguises = [message.disguises for message in messages]
        for field, disguises in self._tokens.disguises.items():
            self._disguises[rows[field]] |= disguises
        self._plain_features: list[list[str]] = []  # By row.
        if not extractor.textbook and (extractor.version > 1 or include_sender_tokens):
            for row, (message, sender) in enumerate(zip(messages, self.senders, strict=True)):
                if sender:
                    self.sender_tokens[row] = describe_sender(sender, message)
                others = self._iterate_plain_features(row) if extractor.version > 1 else ()
                self._plain_features.append([*self.sender_tokens[row], *others])
        self._field_starts = self._tokens.rows.searchsorted(np.arange(len(fields) + 1))
        self._field_lengths = self._field_starts[1:] - self._field_starts[:-1]
        self._field_rows = np.array(rows)
        self._body_token_count = int(self._field_starts[len(messages)])
        self._groups = list(self._iterate_groups())

    def count_features(self) -> CountMatrix:
        """Only the textbook model counts a repeated word again."""
        lengths = [group.key_counts for group in self._groups]
        rows = [self._field_rows[: len(key_counts)] for key_counts in lengths]
        keys = [group.keys for group in self._groups]
        if any(self._plain_features):
            lengths.append(np.array([*map(len, self._plain_features)]))
            rows.append(np.arange(len(self.messages)))
            keys.append(hash_tokens(chain.from_iterable(self._plain_features)))
        return CountMatrix.from_runs(
            np.concatenate(rows),
            np.concatenate(lengths),
            np.concatenate(keys),
            len(self.messages),
            is_binary=not self._is_textbook,
        )

    def get_words(self) -> list[str]:
        positions = self._tokens.find_words()
        return self._tokens.decode_tokens(positions[positions < self._body_token_count])

    def get_feature_names(self) -> dict[int, str]:
        """A word, its stem and its copies among the first tokens share one name."""
        tokens = self._tokens.decode_tokens()
        fields = [self._field_names[field] for field in self._tokens.rows.tolist()]
        plain_names = list(chain.from_iterable(self._plain_features))
        names = dict(zip(hash_tokens(plain_names).tolist(), plain_names, strict=True))
        for key_counts, keys, width in self._groups:
            positions = concatenate_ranges(self._field_starts[: len(key_counts)], key_counts)
            for position, key in zip(positions.tolist(), keys.tolist(), strict=True):
                text = " ".join(tokens[position : position + width])
                names.setdefault(key, f"{fields[position]}: {text}" if fields[position] else text)
        return names

    def _iterate_groups(self) -> Iterator[FeatureGroup]:
        keys, body_count = self._tokens.keys.copy(), len(self.messages)
        starts, lengths = self._field_starts[:-1], self._field_lengths
        outside_body = slice(self._body_token_count, None)
        namespaces = np.fromiter(map(hash_namespace, self._field_names[body_count:]), np.uint64)
        keys[outside_body] = combine_hashes(
            namespaces.repeat(lengths[body_count:]), keys[outside_body]
        )
        yield FeatureGroup(lengths, keys)
        if self._is_textbook:
            return
        pair_counts = np.maximum(np.minimum(lengths, _MAX_PAIRED_TOKENS) - 1, 0)
        pairs = concatenate_ranges(starts, pair_counts)
        yield FeatureGroup(pair_counts, combine_hashes(keys.take(pairs), keys[1:].take(pairs)), 2)
        starts, lengths = starts[:body_count], lengths[:body_count]
        counts = np.minimum(lengths, _MAX_STEMMED_TOKENS)
        stem_keys = find_stem_keys(keys.take(concatenate_ranges(starts, counts)))
        yield FeatureGroup(counts, combine_hashes(hash_namespace("stem"), stem_keys))
        for length in _PREFIX_LENGTHS:
            counts = np.minimum(lengths, length)
            prefix_keys = keys.take(concatenate_ranges(starts, counts))
            yield FeatureGroup(
                counts, combine_hashes(hash_namespace(f"first {length}"), prefix_keys)
            )

    def _iterate_plain_features(self, row: int) -> Iterator[str]:
        """Yield the features that are whole strings, not tokenized: `yield f"kind: {value}"`."""
        message, sender = self.messages[row], self.senders[row]
        for disguise in self._disguises[row]:
            yield f"disguise: {disguise}"
        if sender:
            yield from iterate_identity_tokens(sender, message)


def _list_other_fields(row: int, message: Message, subject: str) -> list[tuple[int, str, str]]:
    fields = [(row, "subject", subject), (row, "length", str(1 << len(message.text).bit_length()))]
    for name in filter(HEADERS.__contains__, message.headers):
        value = message.headers[name]
        if name == b"from":
            value = decode_header(value).encode("utf-8", "replace")
        text = value[:_MAX_HEADER_BYTES].translate(_NO_PUNCTUATION).decode("utf-8", "ignore")
        fields.append((row, HEADERS[name], text))
    if message.links:
        fields.append((row, "link", " ".join(message.links).replace(".", " ")))
    fields += [(row, "attachment", f"{name} {kind}") for name, kind in message.attachments]
    return fields
