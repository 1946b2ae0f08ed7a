"""A model in one SQLite file, in WAL mode so that reading never waits for writing.

Each commit empties the log again. At rest the file alone is therefore the whole model: it can be
copied or moved, and read by a process that cannot create a log.
"""

import errno
import os
import sqlite3
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any
lazy import ctypes

from spamnb.errors import ModelError
from spamnb.storage.database import LOCK_TIMEOUT_SECONDS, Initializer
from spamnb.storage.location import IN_MEMORY
from spamnb.storage.schema import FORMAT, TABLES, build_create_statement, validate_format
from spamnb.storage.sqlite_files import (
    FileId,
    claim_log,
    create_file,
    format_file_uri,
    get_file_id,
    get_log_size,
    remove_stale_log,
)
from spamnb.storage.transaction import Transaction, create_corruption_error
lazy from spamnb.storage.migrations import MIGRATIONS

APPLICATION_ID = int.from_bytes(b"spnb")
_MAX_PARAMETERS = 900
_LOCK_POLL_SECONDS = 0.3
# How long emptying the log waits for readers. If they take longer, the next commit empties it.
_CHECKPOINT_TIMEOUT_SECONDS = 0.03
_ERASE_CHECKPOINT_TIMEOUT_SECONDS = 10

_inherited_file_ids: set[FileId] = set()  # Files that were in a transaction at a fork.


@dataclass(frozen=True)
class SqliteDatabase:
    """A `Database`. Without a `path`, it never holds a model."""

    path: Path | None

    @property
    def name(self) -> str:
        return str(self.path or IN_MEMORY)

    def connect(self, is_write: bool) -> SqliteConnection | None:
        if self.path is None:
            return None
        with self._translate_os_errors():
            if get_file_id(self.path) is None:
                return None
            path = self.path.resolve()
            _validate_file(path, is_write)
            if _is_writable(path):
                try:
                    return FileConnection(self.path, "mode=rw")
                except sqlite3.OperationalError:
                    with remove_stale_log(path):  # A full disk leaves it half created.
                        pass
                    if is_write:  # Reading needs no space on the disk.
                        raise
            # A log that a reader created would have its owner and mode, and block the writers.
            if get_log_size(path) is not None:
                try:
                    return FileConnection(self.path, "mode=ro")
                except sqlite3.OperationalError:
                    if get_log_size(path):
                        raise
            return FileConnection(self.path, "immutable=1")

    def create(self, initialize: Initializer, *, replace: bool = False) -> None:
        assert self.path
        with (
            self._translate_os_errors(),
            create_file(self.path, replace=replace) as temporary_path,
            closing(SqliteConnection(format_file_uri(temporary_path))) as connection,
        ):
            connection.execute("PRAGMA journal_mode = MEMORY")
            connection.create_tables(initialize)
            connection.execute("PRAGMA journal_mode = WAL")

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorname", "")
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                raise create_corruption_error(self.name, str(error)) from error
            hint = " (is the disk full, or a quota reached?)" if "IOERR" in code else ""
            raise ModelError(f"{self.name}: {error}{hint}") from error

    @contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, FileExistsError) and self.path and self.path.exists():
                raise
            raise ModelError(f"{self.name}: {error.strerror}") from error


class SqliteConnection:
    """A `Connection` to a database that no other connection uses."""

    def __init__(self, uri: str) -> None:
        self._driver = _open_driver(uri)

    def create_tables(self, initialize: Initializer) -> None:
        self.execute("BEGIN")
        self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        self.execute(f"PRAGMA user_version = {FORMAT}")
        for table in TABLES:
            self.execute(build_create_statement(table))
        initialize(self)
        self.commit()

    def begin(self, is_write: bool) -> bool:
        self.execute("BEGIN")
        return True

    def commit(self) -> None:
        self._driver.commit()

    def rollback(self) -> None:
        self._driver.rollback()

    def execute(self, statement: str, parameters: Sequence[object] = (), /) -> Any:
        return self._driver.execute(statement, parameters)

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._driver.executemany(statement, rows)

    def select_in(
        self, query: str, values: list[int] | list[bytes], parameters: Sequence[object]
    ) -> list[Any]:
        if type(values[0]) is int:  # One statement for any number of values stays prepared.
            query += " (SELECT value FROM json_each(?))"
            return list(self.execute(query, (*parameters, str(values))))
        rows: list[Any] = []
        for batch in batched(values, _MAX_PARAMETERS, strict=False):
            rows += self.execute(f"{query} ({','.join('?' * len(batch))})", (*parameters, *batch))
        return rows

    def stream_rows(self, query: str) -> Iterable[Any]:
        return self._driver.execute(query)

    def insert_rows(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        columns = self.execute(f"SELECT * FROM {table} LIMIT 0").description
        self.execute_many(f"INSERT INTO {table} VALUES ({','.join('?' * len(columns))})", rows)

    def get_size(self) -> int:
        return self._get_pragma("page_count") * self._get_pragma("page_size")

    def verify_integrity(self) -> None:
        pass

    def compact(self) -> None:
        self.execute("VACUUM")

    def close(self) -> None:
        self._driver.close()

    def abandon(self) -> None:
        pass

    def _get_pragma(self, name: str) -> int:
        return int(self.execute(f"PRAGMA {name}").fetchone()[0])


class FileConnection(SqliteConnection):
    """A `Connection` to the file that was at `path` when it was opened."""

    def __init__(self, path: Path, access: str) -> None:
        self._path, self._real_path = path, path.resolve()
        self._is_writable, self._is_immutable = access == "mode=rw", access == "immutable=1"
        self._is_writing = False
        self._log_claim = ExitStack()
        self._file_state = self._get_file_state()
        self._file_id = get_file_id(path)
        super().__init__(f"{format_file_uri(self._real_path)}?{access}")
        try:
            if self._attach_log() < FORMAT:
                self._migrate_format()
        except BaseException:
            self.close()
            raise

    def begin(self, is_write: bool) -> bool:
        if self._get_file_state() != self._file_state or is_write > self._is_writable:
            return False
        self._is_writing = is_write
        if not is_write:
            return super().begin(is_write)
        self._lock_for_writing()
        return not self._is_replaced()

    def commit(self) -> None:
        if self._is_writing and self._is_replaced():
            raise ModelError(f"{self._path} was replaced or deleted while being written; try again")
        if self._is_immutable and self._get_file_state()[0] != self._file_state[0]:
            raise ModelError(f"{self._path} changed while being read without locks; try again")
        super().commit()
        if self._is_writing:
            self._empty_log(_CHECKPOINT_TIMEOUT_SECONDS)

    def verify_integrity(self) -> None:
        (result,) = self.execute("PRAGMA integrity_check(1)").fetchone()
        if result != "ok":
            raise create_corruption_error(str(self._path), result.splitlines()[-1])

    def compact(self) -> None:
        """`secure_delete` misses the copies of a row that rebalancing a B-tree leaves behind."""
        super().compact()
        self._empty_log(_ERASE_CHECKPOINT_TIMEOUT_SECONDS)

    def close(self) -> None:
        # Once closed, this connection's log would look like one that a crash has left.
        with suppress(OSError, sqlite3.Error):
            if self._is_writable and self._is_replaced():
                with remove_stale_log(self._real_path):
                    pass
        self._log_claim.close()
        super().close()

    def abandon(self) -> None:
        # Even finalizing the connection at exit would roll back in the parent's shared memory.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._driver))
        if self._file_id:
            _inherited_file_ids.add(self._file_id)

    def _attach_log(self) -> int:
        """Make the first read, which opens or creates the log. Return the file's format."""
        if not self._is_writable:
            return self._read_format()
        with remove_stale_log(self._real_path):
            stored_format = self._read_format()
        self._log_claim.enter_context(claim_log(self._real_path))
        self.execute("PRAGMA synchronous = FULL")
        self.execute("PRAGMA secure_delete = ON")
        self.execute("PRAGMA cache_size = -8000")
        return stored_format

    def _read_format(self) -> int:
        try:
            is_model = self._get_pragma("application_id") == APPLICATION_ID
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname != "SQLITE_NOTADB":
                raise
            is_model = False
        if not is_model:
            raise ModelError(f"{self._path} is not a spamnb model, or its first bytes are damaged")
        return validate_format(str(self._path), self._get_pragma("user_version"))

    def _migrate_format(self) -> None:
        """Upgrade the file atomically; or, if it is read-only, a private copy of it."""
        if not self._is_writable:
            with closing(self._driver) as original:
                self._driver = _open_driver("")
                original.backup(self._driver)
        self._lock_for_writing()
        stored_formats = range(self._get_pragma("user_version"), FORMAT)
        for stored_format in stored_formats:
            MIGRATIONS[stored_format](Transaction(self, str(self._path)))
        self.execute(f"PRAGMA user_version = {FORMAT}")
        super().commit()
        if self._is_writable:
            self._empty_log(_CHECKPOINT_TIMEOUT_SECONDS)

    def _lock_for_writing(self) -> None:
        """Wait for another writer in short intervals, as SIGINT cannot interrupt SQLite's wait."""
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        with self._set_busy_timeout(_LOCK_POLL_SECONDS):
            while not self._driver.in_transaction:
                try:
                    self.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError as error:
                    if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                        raise

    def _empty_log(self, timeout_seconds: float) -> None:
        # The transaction is already durable in the log, so a full disk is no error here.
        with self._set_busy_timeout(timeout_seconds), suppress(sqlite3.OperationalError):
            self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        file_state = self._get_file_state()
        if not self._is_replaced():
            self._file_state = file_state

    @contextmanager
    def _set_busy_timeout(self, seconds: float) -> Iterator[None]:
        self.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
        try:
            yield
        finally:
            self.execute(f"PRAGMA busy_timeout = {LOCK_TIMEOUT_SECONDS * 1000}")

    def _is_replaced(self) -> bool:
        return get_file_id(self._path) != self._file_id

    def _get_file_state(self) -> tuple[object, int | None]:
        """Return a value that changes if the file is replaced or overwritten.

        SQLite itself detects neither. A read-only connection may not see the log either.
        """
        try:
            status = os.stat(self._path)
        except OSError:
            return None, None
        log_size = None if self._is_writable else get_log_size(self._real_path)
        return (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns), log_size


def create_memory_connection(initialize: Initializer) -> SqliteConnection:
    connection = SqliteConnection(IN_MEMORY)
    connection.create_tables(initialize)
    return connection


def _open_driver(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(
        uri, timeout=LOCK_TIMEOUT_SECONDS, uri=True, isolation_level=None, check_same_thread=False
    )


def _validate_file(path: Path, is_write: bool) -> None:
    if not stat.S_ISREG(path.stat().st_mode):
        raise ModelError(f"{path} is not a spamnb model: it is not a file")
    if get_file_id(path) in _inherited_file_ids:
        raise ModelError(f"{path} was in a transaction when this process was forked")
    if not os.access(path, os.R_OK) or (is_write and not _is_writable(path)):
        code = errno.EACCES
        hint = " (writing needs permission on the file and on its directory)" if is_write else ""
        raise PermissionError(code, os.strerror(code) + hint)


def _is_writable(path: Path) -> bool:
    has_log = get_log_size(path) is not None
    return os.access(path, os.W_OK) and (has_log or os.access(path.parent, os.W_OK))
