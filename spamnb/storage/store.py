"""`ModelStore`: the owner of the one connection through which a model is read and written."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import Any
from weakref import WeakSet

from spamnb.errors import ModelError
from spamnb.storage.database import Connection, Database
from spamnb.storage.layer_table import update_revision
from spamnb.storage.location import IN_MEMORY, Location, is_postgresql_url, resolve_location
from spamnb.storage.sqlite import SqliteDatabase, create_memory_connection
from spamnb.storage.sqlite_files import delete_file
from spamnb.storage.transaction import SITE_LAYER, Transaction
lazy from spamnb.storage.postgresql import PostgresqlDatabase

_MAX_CONNECTION_ATTEMPTS = 20
# How long a fork waits for another thread's transaction to end.
_FORK_TIMEOUT_SECONDS = 5
# Erasing rewrites the whole file. Beyond this budget, one rewrite on `close` serves many calls.
_ERASE_BUDGET_SECONDS = 1.0
_ERASE_BUDGET_FRACTION = 0.05  # Of the time for which the store has been open.


class ModelStore:
    """Connects on demand, and reconnects after a fork, a server restart or a replaced file.

    Threads may share a store, and take turns; transactions do not nest. If there is no model, it
    is an error without `new_metadata`. With it, the store reads as an empty model that has this
    metadata, and the first write transaction creates it.
    """

    def __init__(self, database: Database, new_metadata: dict[str, Any] | None = None) -> None:
        self.database = database
        self._new_metadata = new_metadata
        self._lock = RLock()
        self._connection: Connection | None = None
        self._memory_connection: Connection | None = None  # Used while there is no other model.
        self._is_busy = False
        self._has_created_model = False  # For the current transaction.
        self._refusal: str | None = None  # Why the store can no longer be used.
        self._open_time, self._erase_seconds, self._is_erase_pending = time.monotonic(), 0.0, False
        _stores.add(self)

    @property
    def path(self) -> Path | None:
        """The model file, if the model is kept in one."""
        return self.database.path

    @property
    def location(self) -> str:
        """The store's name in messages."""
        return self.database.name

    def begin_read_transaction(self) -> AbstractContextManager[Transaction]:
        """A snapshot that includes every write committed so far, by any process."""
        return self._begin_transaction(is_write=False)

    def begin_write_transaction(self) -> AbstractContextManager[Transaction]:
        """Atomic, exclusive among writers, and durable when the block ends."""
        return self._begin_transaction(is_write=True)

    def has_model(self) -> bool:
        """Whether a model has been saved at this location."""
        with self._acquire_lock():
            self._close_connection()
            self._connection = self.database.connect(is_write=False)
            return self._connection is not None

    def get_size(self) -> int:
        """Return the bytes that the saved model occupies."""
        with self.begin_read_transaction() as transaction:
            return transaction.connection.get_size() if self._connection else 0

    def verify_integrity(self) -> None:
        with self.begin_read_transaction() as transaction:
            transaction.connection.verify_integrity()

    def compact(self) -> None:
        """Remove all traces of deleted rows, and release their space."""
        with self._acquire_lock():
            self._is_erase_pending = False
            connection = self._start_transaction(is_write=True)
            connection.rollback()
            connection.compact()

    def erase_deleted_rows(self) -> None:
        """Compact the store: now, or on `close` if this is one of many calls."""
        start_time = time.monotonic()
        budget = _ERASE_BUDGET_SECONDS + _ERASE_BUDGET_FRACTION * (start_time - self._open_time)
        self._is_erase_pending = self._connection is not None
        if self._is_erase_pending and self._erase_seconds <= budget:
            self.compact()
            self._erase_seconds += time.monotonic() - start_time

    def close(self) -> None:
        """Wait for other threads' transactions. Any later use raises ModelError."""
        with self._lock:
            try:
                if self._is_erase_pending and not (self._refusal or self._is_busy):
                    self.compact()
            finally:
                self._refusal = "is closed"
                self._release_connections()

    def __del__(self) -> None:
        self._release_connections()  # A copy that was unpickled for one task has no other owner.

    def __reduce__(self) -> tuple[Any, ...]:
        if self.location == IN_MEMORY:
            raise ModelError(f"a {IN_MEMORY} model cannot be pickled: keep it in a file")
        return ModelStore, (self.database, self._new_metadata)

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        """Take this thread's turn to use the connection."""
        with self._lock, self.database.translate_errors():
            if self._refusal:
                raise ModelError(f"{self.location} {self._refusal}")
            if self._is_busy:
                raise ModelError(f"{self.location} is already in a transaction in this thread")
            try:
                self._is_busy = True
                yield
            finally:
                self._is_busy = False

    @contextmanager
    def _begin_transaction(self, is_write: bool) -> Iterator[Transaction]:
        with self._acquire_lock():
            connection = self._start_transaction(is_write)
            transaction = Transaction(connection, self.location)
            try:
                yield transaction
                if self._refusal:
                    raise ModelError(f"{self.location} {self._refusal}")
                connection.commit()
            except BaseException:
                if not self._refusal:
                    connection.rollback()
                    if self._has_created_model:
                        self._delete_empty_file(connection)
                raise
            finally:
                self._has_created_model = False
                transaction.close()

    def _start_transaction(self, is_write: bool) -> Connection:
        for _ in range(_MAX_CONNECTION_ATTEMPTS):
            self._connection = self._connection or self.database.connect(is_write)
            connection = self._connection or self._connect_to_new_model(is_write)
            try:
                if connection and connection.begin(is_write):
                    return connection
            except BaseException:
                self._close_connection()
                raise
            self._close_connection()
        raise ModelError(f"{self.location} changed or disconnected on every attempt to open it")

    def _connect_to_new_model(self, is_write: bool) -> Connection | None:
        """Return an empty model in memory; or create the model, to be connected to next."""
        if self._new_metadata is None:
            raise ModelError(f"there is no model at {self.location}")
        if is_write and self.location != IN_MEMORY:
            # Of several processes that create one model at once, one succeeds and all use it.
            with suppress(FileExistsError):
                self.database.create(self._initialize_model)
                self._has_created_model = True
            return None
        if self._memory_connection is None:
            self._memory_connection = create_memory_connection(self._initialize_model)
        return self._memory_connection

    def _initialize_model(self, connection: Connection) -> None:
        transaction = Transaction(connection, self.location)
        update_revision(transaction, SITE_LAYER, None)
        for name, value in (self._new_metadata or {}).items():
            transaction.set_metadata(name, value)

    def _delete_empty_file(self, connection: Connection) -> None:
        """Undo the creation of a file whose first write failed, unless another has succeeded."""
        with suppress(ModelError, OSError), self.database.translate_errors():
            if self.path and connection.begin(is_write=True):
                # Every write adds a layer's totals, or an estimator's state.
                (row_count,) = connection.execute("SELECT count(*) FROM metadata").fetchone()
                if row_count == len(self._new_metadata or {}):
                    delete_file(self.path)
        self._close_connection()

    def _close_connection(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _release_connections(self) -> None:
        self._close_connection()
        if self._memory_connection:
            self._memory_connection.close()


def open_database(location: Location | None) -> Database:
    location = resolve_location(location)
    if not is_postgresql_url(location):
        return SqliteDatabase(None if location == IN_MEMORY else Path(location))
    try:
        return PostgresqlDatabase(location)
    except ImportError as error:
        raise ModelError("a postgresql:// model needs: pip install 'spamnb[postgresql]'") from error


def open_store(location: Location | None, new_metadata: dict[str, Any] | None = None) -> ModelStore:
    """Return the store at `location`, or at the default location."""
    return ModelStore(open_database(location), new_metadata)


# A connection must not cross a fork. SQLite's record of its file locks is per process, so a child
# that inherits it believes that it holds locks which it does not, even on a new connection.
_stores = WeakSet[ModelStore]()
_fork_lock = RLock()
_stores_locked_for_fork: list[ModelStore] = []


def _disconnect_before_fork() -> None:
    _fork_lock.acquire()
    for store in _stores.copy():
        if store._lock.acquire(timeout=_FORK_TIMEOUT_SECONDS):
            _stores_locked_for_fork.append(store)
            if not store._is_busy:
                store._close_connection()


def _unlock_after_fork() -> None:
    while _stores_locked_for_fork:
        _stores_locked_for_fork.pop()._lock.release()
    _fork_lock.release()


def _reset_in_child() -> None:
    _unlock_after_fork()
    for store in _stores.copy():
        store._lock, store._is_erase_pending = RLock(), False
        if store._connection:
            store._connection.abandon()
            store._connection = None
            store._refusal = "was in a transaction when this process was forked"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_disconnect_before_fork,
        after_in_parent=_unlock_after_fork,
        after_in_child=_reset_in_child,
    )
