"""`TrainingLog`: the messages that a layer has learned, from which all its counts follow.

Every message has a `MessageRecord`. A *retained* message also has features and a sample weight;
the layer's counts are the sum of weight times features over the retained messages.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spamnb.features.matrix import FeatureVector
from spamnb.storage.encoding import decode_features, encode_features
from spamnb.storage.transaction import Transaction, create_corruption_error


class MessageRecord(NamedTuple):
    id: int
    digest: bytes
    label: str
    is_correction: bool
    origin: bytes | None  # The directory it was in when the user named its label, if they did.
    extractor_version: int


@dataclass(slots=True)
class RetainedMessage:
    id: int
    digest: bytes
    label: str
    is_correction: bool
    entry_count: int  # The number of its features.
    weight: float = 0.0
    is_sampled: bool = False  # It is in the unbiased sample of its label.
    is_suspect: bool = False  # Its folder label is probably wrong.


_SELECT_RETAINED = (
    "SELECT id, digest, label, is_correction, entry_count, weight, is_sampled, is_suspect"
    " FROM retained JOIN messages ON id = message WHERE retained.layer = ?"
)


class TrainingLog:
    def __init__(self, get_transaction: Callable[[], Transaction], layer_id: int) -> None:
        self._get_transaction = get_transaction
        self._layer_id = layer_id
        # Written on `flush`, because a long run releases most of them again before it commits.
        self._pending_features: dict[int, FeatureVector] = {}

    def find_records(self, digests: Iterable[bytes]) -> dict[bytes, MessageRecord]:
        query = (
            "SELECT id, digest, label, is_correction, origin, extractor_version FROM messages"
            " WHERE layer = ? AND digest IN"
        )
        rows = self._get_transaction().select_in(query, sorted(digests), self._layer_id)
        return {row[1]: MessageRecord(*row) for row in rows}

    def get_next_id(self) -> int:
        query = "SELECT coalesce(max(id), 0) + 1 FROM messages"
        return int(self._get_transaction().execute(query).fetchone()[0])

    def insert_records(self, records: Iterable[MessageRecord]) -> None:
        statement = (
            "INSERT INTO messages (id, digest, label, is_correction, origin, extractor_version,"
            f" layer) VALUES (?, ?, ?, ?, ?, ?, {self._layer_id})"
        )
        self._get_transaction().execute_many(statement, records)

    def delete_records(self, message_ids: Sequence[int]) -> None:
        self.release_messages(message_ids)
        rows = [(message_id,) for message_id in message_ids]
        self._get_transaction().execute_many("DELETE FROM messages WHERE id = ?", rows)

    def set_origins(self, origins: dict[bytes, bytes | None]) -> None:
        """Set the origin of each message, by digest."""
        statement = "UPDATE messages SET origin = ? WHERE layer = ? AND digest = ?"
        rows = ((origin, self._layer_id, digest) for digest, origin in origins.items())
        self._get_transaction().execute_many(statement, rows)

    def count_messages(self) -> dict[str, int]:
        query = "SELECT label, count(*) FROM messages WHERE layer = ? GROUP BY label"
        return dict(self._get_transaction().execute(query, self._layer_id))

    def read_retained(self, message_ids: Iterable[int] | None = None) -> list[RetainedMessage]:
        """Return those of `message_ids` that are retained; by default all, oldest first."""
        transaction = self._get_transaction()
        if message_ids is None:
            rows = transaction.execute(f"{_SELECT_RETAINED} ORDER BY message", self._layer_id)
        else:
            query = f"{_SELECT_RETAINED} AND message IN"
            rows = transaction.select_in(query, message_ids, self._layer_id)
        return [RetainedMessage(*row) for row in rows]

    def write_retained(self, messages: Iterable[RetainedMessage]) -> None:
        """Insert or update. The caller keeps the counts equal to the weights that it writes."""
        statement = (
            f"INSERT INTO retained VALUES ({self._layer_id}, ?, ?, ?, ?, ?)"
            " ON CONFLICT (layer, message) DO UPDATE SET weight = excluded.weight,"
            " is_sampled = excluded.is_sampled,"
            " is_suspect = excluded.is_suspect, entry_count = excluded.entry_count"
        )
        rows = (
            (row.id, row.weight, row.is_sampled, row.is_suspect, row.entry_count)
            for row in messages
        )
        self._get_transaction().execute_many(statement, rows)

    def release_messages(self, message_ids: Sequence[int]) -> None:
        """Stop retaining messages whose counts have been subtracted. Their records stay."""
        transaction, rows = self._get_transaction(), [(id_,) for id_ in message_ids]
        statement = f"DELETE FROM retained WHERE layer = {self._layer_id} AND message = ?"
        transaction.execute_many(statement, rows)
        transaction.execute_many("DELETE FROM features WHERE message = ?", rows)
        for message_id in message_ids:
            self._pending_features.pop(message_id, None)

    def write_features(self, features: Iterable[tuple[int, FeatureVector]]) -> None:
        self._pending_features.update(features)

    def read_features(self, message_ids: Sequence[int]) -> list[FeatureVector]:
        """Return the features of retained messages, in the order given."""
        transaction, pending = self._get_transaction(), self._pending_features
        query = "SELECT message, keys, entry_values, checksum FROM features WHERE message IN"
        stored_ids = [message_id for message_id in message_ids if message_id not in pending]
        stored = {}
        for message_id, keys, values, checksum in transaction.select_in(query, stored_ids):
            transaction.verify_checksum(keys, checksum, zlib.crc32(values))
            stored[message_id] = decode_features(keys, values)
        if len(stored) < len(stored_ids):
            raise create_corruption_error(transaction.location, "a message's features are missing")
        return [pending.get(message_id) or stored[message_id] for message_id in message_ids]

    def flush(self) -> None:
        def iterate_rows() -> Iterator[tuple[int, bytes, bytes, int]]:
            for message_id, features in self._pending_features.items():
                keys, values = encode_features(features)
                yield message_id, keys, values, zlib.crc32(keys, zlib.crc32(values))

        statement = (
            "INSERT INTO features VALUES (?, ?, ?, ?) ON CONFLICT (message) DO UPDATE SET"
            " keys = excluded.keys, entry_values = excluded.entry_values,"
            " checksum = excluded.checksum"
        )
        self._get_transaction().execute_many(statement, iterate_rows())
        self._pending_features.clear()
