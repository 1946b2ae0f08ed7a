"""What a database system must provide to hold a model. See sqlite.py and postgresql.py."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

LOCK_TIMEOUT_SECONDS = 600


class Connection(Protocol):
    """A connection to an existing model. Statements have `?` placeholders."""

    def begin(self, is_write: bool) -> bool:
        """Begin a transaction, or return False if that needs a new connection."""

    def commit(self) -> None: ...
    def rollback(self) -> None: ...
    def execute(self, statement: str, parameters: Sequence[object] = (), /) -> Any: ...
    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None: ...

    def select_in(
        self, query: str, values: list[int] | list[bytes], parameters: Sequence[object]
    ) -> list[Any]:
        """Return the rows of a `query` that ends in `IN`, for any number of `values`."""

    def stream_rows(self, query: str) -> Iterable[Any]:
        """Yield the rows of `query` without holding them all in memory."""

    def insert_rows(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        """Insert any number of whole rows."""

    def get_size(self) -> int:
        """Return the bytes that the model occupies."""

    def verify_integrity(self) -> None:
        """Check the database's own structures, within a transaction."""

    def compact(self) -> None:
        """Remove all traces of deleted rows, outside any transaction."""

    def close(self) -> None: ...

    def abandon(self) -> None:
        """In a forked child, give up a connection whose transaction belongs to the parent."""


type Initializer = Callable[[Connection], None]


class Database(Protocol):
    """The location of a model, which may not exist yet. It holds no resources."""

    @property
    def name(self) -> str:
        """The location in messages. It contains no password."""

    @property
    def path(self) -> Path | None: ...

    def connect(self, is_write: bool) -> Connection | None:
        """Return a connection to a model of the current format, or None if there is no model."""

    def create(self, initialize: Initializer) -> None:
        """Create the tables and `initialize` them atomically, or raise FileExistsError."""

    def translate_errors(self) -> AbstractContextManager[None]:
        """Convert the driver's exceptions to ModelError."""
