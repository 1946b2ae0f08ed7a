"""The IMAP watcher's state for one account: an SQLite file of UIDs and hashes, with no mail.

A *copy* is a message in a folder, identified by its UID. A *delivery* is a message wherever it is
moved, identified by a hash. Each method that writes is one transaction.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Protocol

from spamnb.errors import SpamnbError

# _MIGRATIONS[n] upgrades `user_version` n. Format 1 did not set it, so it also has version 0.
_MIGRATIONS = (
    """
    CREATE TABLE IF NOT EXISTS folders (folder TEXT PRIMARY KEY, validity INTEGER);
    CREATE TABLE IF NOT EXISTS copies (
        folder TEXT, uid INTEGER, delivery BLOB, task TEXT, PRIMARY KEY (folder, uid));
    CREATE INDEX IF NOT EXISTS copies_by_delivery ON copies (delivery, folder);
    CREATE INDEX IF NOT EXISTS copies_by_task ON copies (task, folder);
    CREATE TABLE IF NOT EXISTS deliveries (delivery BLOB PRIMARY KEY, state TEXT, uid INTEGER);
    """,
    """
    ALTER TABLE folders ADD COLUMN initial_uid INTEGER;
    ALTER TABLE folders ADD COLUMN highest_uid INTEGER;
    ALTER TABLE copies ADD COLUMN failure_count INTEGER DEFAULT 0;
    ALTER TABLE copies ADD COLUMN is_marked_not_junk INTEGER DEFAULT 0;
    -- A message that predates the first run, and was not listed, is below every known UID.
    UPDATE folders SET initial_uid =
        (SELECT coalesce(min(uid) - 1, 0) FROM copies WHERE copies.folder = folders.folder);
    """,
)


class Task(StrEnum):
    """The work that remains for a copy."""

    TRAIN = "train"  # it was present at the first run
    RECEIVE = "receive"  # it arrived later
    KEEP = "keep"  # it arrived in the Inbox, possibly from Junk, so it must not be moved
    RETURN = "return"  # it arrived in the Inbox after it was seen in Junk
    LOCATE = "locate"  # it left Junk, possibly for a personal folder


_DELETE_COPY = "DELETE FROM copies WHERE folder = ? AND uid = ?"
_LOCATE_COPY = f"UPDATE copies SET task = '{Task.LOCATE}' WHERE folder = ? AND uid = ?"


class MessageState(StrEnum):
    """Where a delivery was last seen, and why."""

    KEPT = "left"  # in the Inbox, or rescued from Junk: it is never moved
    MOVED_BY_FILTER = "moved"  # in Junk. `deliveries.uid` is set until the move completes
    MOVED_EXTERNALLY = "junked"  # in Junk, by the user or the provider


class FolderRecord(NamedTuple):
    uid_validity: int
    initial_uid: int  # the highest UID at the first run; no message at or below it is new
    highest_uid: int | None  # the highest UID that the server had assigned at the last listing


class Copy(Protocol):
    @property
    def folder(self) -> str: ...
    @property
    def uid(self) -> int: ...
    @property
    def delivery_key(self) -> bytes: ...
    @property
    def is_marked_not_junk(self) -> bool: ...


class ImapJournal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def get_folder(self, folder: str) -> FolderRecord | None:
        query = "SELECT validity, initial_uid, highest_uid FROM folders WHERE folder = ?"
        row = self._connection.execute(query, (folder,)).fetchone()
        return FolderRecord(*row) if row else None

    def update_folder(
        self,
        folder: str,
        record: FolderRecord,
        tasks: Mapping[int, Task | None] = frozendict(),
        removed_uids: Iterable[int] = (),
        locate_removed: bool = False,
    ) -> None:
        """Add the copies in `tasks`, and delete `removed_uids` or, if asked, mark them LOCATE.

        If `record.uid_validity` has changed, first delete every copy in `folder`.
        """
        previous = self.get_folder(folder)
        removed_rows = [(folder, uid) for uid in removed_uids]
        if record == previous and not tasks and not removed_rows:
            return
        with self._connection as connection:
            if previous and previous.uid_validity != record.uid_validity:
                connection.execute("DELETE FROM copies WHERE folder = ?", (folder,))
            connection.execute("REPLACE INTO folders VALUES (?, ?, ?, ?)", (folder, *record))
            connection.executemany(
                "REPLACE INTO copies (folder, uid, task) VALUES (?, ?, ?)",
                ((folder, uid, task) for uid, task in tasks.items()),
            )
            connection.executemany(_LOCATE_COPY if locate_removed else _DELETE_COPY, removed_rows)

    def get_uids(self, folder: str) -> set[int]:
        """Return the UIDs that were present at the last listing of `folder`."""
        return self._select_uids(folder, f"task IS NOT '{Task.LOCATE}'")

    def get_unfetched_uids(self, folder: str) -> set[int]:
        """Return the UIDs of the copies that have never been downloaded."""
        return self._select_uids(folder, f"delivery IS NULL AND task IS NOT '{Task.LOCATE}'")

    def get_failed_uids(self, folder: str) -> set[int]:
        return self._select_uids(folder, "failure_count > 0")

    def get_unmarked_uids(self, folder: str, max_failure_count: int) -> set[int]:
        """Return the UIDs of the finished copies that lacked $NotJunk when they were recorded."""
        condition = "delivery IS NOT NULL AND task IS NULL AND NOT is_marked_not_junk"
        return self._select_uids(folder, f"{condition} AND failure_count < {max_failure_count:d}")

    def get_pending_copies(self, folder: str, task: Task) -> dict[int, bytes | None]:
        """Return the delivery key, if known, by UID, for each copy with `task`, oldest first."""
        query = "SELECT uid, delivery FROM copies WHERE task = ? AND folder = ?"
        return dict(sorted(self._connection.execute(query, (task, folder))))

    def has_delivery(self, folder: str, delivery_key: bytes | None) -> bool:
        query = "SELECT 1 FROM copies WHERE delivery = ? AND folder = ? AND task IS NOT ?"
        rows = self._connection.execute(query, (delivery_key, folder, Task.LOCATE))
        return rows.fetchone() is not None

    def get_state(self, delivery_key: bytes | None) -> MessageState | None:
        query = "SELECT state FROM deliveries WHERE delivery = ?"
        row = self._connection.execute(query, (delivery_key,)).fetchone()
        return MessageState(row[0]) if row else None

    def has_pending_move(self, copy: Copy) -> bool:
        query = "SELECT 1 FROM deliveries WHERE delivery = ? AND uid = ?"
        return self._connection.execute(query, (copy.delivery_key, copy.uid)).fetchone() is not None

    def record_pending_move(self, copy: Copy) -> None:
        with self._connection:
            self._write_state(copy.delivery_key, MessageState.MOVED_BY_FILTER, copy.uid)

    def record_copies(
        self, copies: Iterable[Copy], state: MessageState | None = None, task: Task | None = None
    ) -> None:
        """Record that `copies` were processed, their next `task`, and any new `state`."""
        with self._connection as connection:
            for copy in copies:
                connection.execute(
                    "REPLACE INTO copies VALUES (?, ?, ?, ?, 0, ?)",
                    (copy.folder, copy.uid, copy.delivery_key, task, copy.is_marked_not_junk),
                )
                if state is not None:
                    self._write_state(copy.delivery_key, state, None)

    def delete_copies(self, folder: str, uids: Iterable[int]) -> None:
        with self._connection as connection:
            connection.executemany(_DELETE_COPY, ((folder, uid) for uid in uids))

    def record_failure(self, folder: str, uid: int, max_failure_count: int) -> bool:
        """Count a failure. At `max_failure_count`, cancel the copy's task and return True."""
        with self._connection as connection:
            rows = connection.execute(
                "UPDATE copies SET failure_count = failure_count + 1,"
                " task = iif(failure_count + 1 < ?, task, NULL)"
                " WHERE folder = ? AND uid = ? RETURNING task",
                (max_failure_count, folder, uid),
            ).fetchall()
        return not any(task for (task,) in rows)

    def _select_uids(self, folder: str, condition: str) -> set[int]:
        query = f"SELECT uid FROM copies WHERE folder = ? AND {condition}"
        return {uid for (uid,) in self._connection.execute(query, (folder,))}

    def _write_state(self, delivery_key: bytes, state: MessageState, uid: int | None) -> None:
        statement = "REPLACE INTO deliveries VALUES (?, ?, ?)"
        self._connection.execute(statement, (delivery_key, state, uid))


@contextmanager
def open_journal(path: Path, dry_run: bool) -> Iterator[ImapJournal]:
    """Open or create the journal at `path`. If `dry_run`, work on a copy in memory."""
    try:
        if not dry_run:
            path.touch(mode=0o600)
        with closing(sqlite3.connect(":memory:" if dry_run else path)) as connection:
            if dry_run and path.exists():
                with closing(sqlite3.connect(path)) as source:
                    source.backup(connection)
            _migrate_journal(connection)
            yield ImapJournal(connection)
    except sqlite3.DatabaseError as error:
        raise SpamnbError(f"the watcher's journal {path} cannot be used: {error}") from error


@contextmanager
def lock_account(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on the empty file at `path`. SQLite's locks work on every system."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    with closing(sqlite3.connect(path, timeout=0)) as connection:
        try:
            connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise SpamnbError("another spamnb is already watching this account") from None
            raise SpamnbError(f"the watcher's lock file {path} cannot be used: {error}") from error
        yield


def _migrate_journal(connection: sqlite3.Connection) -> None:
    (current_version,) = connection.execute("PRAGMA user_version").fetchone()
    if current_version > len(_MIGRATIONS):
        raise sqlite3.DatabaseError(f"it has format {current_version}: upgrade spamnb")
    for version, script in enumerate(_MIGRATIONS[current_version:], current_version + 1):
        connection.executescript(f"BEGIN; {script} PRAGMA user_version = {version}; COMMIT")
