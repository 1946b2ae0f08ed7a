"""`Transaction`: SQL access to a store for the duration of one `with` block."""

import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from spamnb.errors import CorruptionError, ModelError
from spamnb.storage.database import Connection

SITE_LAYER = 0


class Transaction:
    """One consistent view of a store. A store creates it, and commits or rolls it back."""

    def __init__(self, connection: Connection, location: str) -> None:
        self._connection: Connection | None = connection
        self.location = location

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            raise ModelError(f"a transaction on {self.location} was used after its end")
        return self._connection

    def close(self) -> None:
        self._connection = None

    def execute(self, statement: str, *parameters: object) -> Any:
        return self.connection.execute(statement, parameters)

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self.connection.execute_many(statement, rows)

    def select_in(self, query: str, values: Iterable[Any], *parameters: object) -> list[Any]:
        """Return the rows of a `query` that ends in `IN`. `values` are integers, or bytes."""
        values = list(values)
        return self.connection.select_in(query, values, parameters) if values else []

    def get_metadata(self, name: str, layer_id: int = SITE_LAYER) -> Any:
        """Return the JSON value of `name`, or None."""
        return self.read_metadata(layer_id, name).get(name)

    def read_metadata(self, layer_id: int, *names: str) -> dict[str, Any]:
        """Return the JSON values of those of `names` that are set."""
        placeholders = ",".join("?" * len(names))
        query = (
            "SELECT name, json, checksum FROM metadata"
            f" WHERE layer = ? AND name IN ({placeholders})"
        )
        return {
            name: json.loads(self.verify_checksum(data, checksum))
            for name, data, checksum in self.execute(query, layer_id, *names)
        }

    def set_metadata(self, name: str, value: Any, layer_id: int = SITE_LAYER) -> None:
        data = json.dumps(value).encode()
        statement = (
            "INSERT INTO metadata VALUES (?, ?, ?, ?) ON CONFLICT (layer, name)"
            " DO UPDATE SET json = excluded.json, checksum = excluded.checksum"
        )
        self.execute(statement, layer_id, name, data, zlib.crc32(data))

    def get_kind(self) -> str:
        kind: str | None = self.get_metadata("kind")
        if kind is None:
            raise create_corruption_error(self.location, "its kind is missing")
        return kind

    def require_kind(self, expected_kind: str) -> None:
        if (kind := self.get_kind()) != expected_kind:
            raise ModelError(f"{self.location} is a {kind} model, not a {expected_kind} model")

    def verify_checksum(self, data: object, checksum: object, seed: int = 0) -> bytes:
        """Return `data`. SQLite detects a corrupt page, but not a changed byte within a value."""
        if not isinstance(data, bytes) or zlib.crc32(data, seed) != checksum:
            raise create_corruption_error(self.location, "a checksum fails")
        return data


def create_corruption_error(location: str, cause: str) -> CorruptionError:
    return CorruptionError(f"{location} is damaged ({cause}); restore it from a backup")
