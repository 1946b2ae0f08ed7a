"""`SenderTable`: a layer's correspondents and its allow and block lists, keyed by hash."""

from collections.abc import Callable, Iterable

from spamnb.storage.transaction import Transaction


class SenderTable:
    """An entry is a hash and a kind. Only the allow and block lists also store a name."""

    def __init__(self, get_transaction: Callable[[], Transaction], layer_id: int) -> None:
        self._get_transaction = get_transaction
        self._layer_id = layer_id
        self._is_empty: bool | None = None

    def is_empty(self) -> bool:
        if self._is_empty is None:
            query = "SELECT 1 FROM senders WHERE layer = ? LIMIT 1"
            self._is_empty = not self._get_transaction().execute(query, self._layer_id).fetchone()
        return self._is_empty

    def find_entries(self, hashes: Iterable[bytes]) -> set[tuple[bytes, str]]:
        """Return the hash and the kind of each entry for `hashes`."""
        query = "SELECT hash, kind FROM senders WHERE layer = ? AND hash IN"
        return set(self._get_transaction().select_in(query, sorted(set(hashes)), self._layer_id))

    def list_names(self) -> list[tuple[str, str]]:
        """Return the name and the kind of each entry that has a name."""
        query = "SELECT name, kind FROM senders WHERE layer = ? AND name IS NOT NULL"
        return sorted(self._get_transaction().execute(query, self._layer_id))

    def insert_entries(self, entries: Iterable[tuple[bytes, str]], name: str | None = None) -> None:
        statement = "INSERT INTO senders VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        rows = [(self._layer_id, *entry, name) for entry in sorted(entries)]
        self._get_transaction().execute_many(statement, rows)
        self._is_empty = None

    def delete_entries(self, entries: Iterable[tuple[bytes, str]]) -> None:
        statement = "DELETE FROM senders WHERE layer = ? AND hash = ? AND kind = ?"
        rows = [(self._layer_id, *entry) for entry in entries]
        self._get_transaction().execute_many(statement, rows)
        self._is_empty = None
