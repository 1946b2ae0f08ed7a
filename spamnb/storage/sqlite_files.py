"""The files of a SQLite model: MODEL, and its write-ahead log in MODEL-wal and MODEL-shm.

SQLite pairs a log with a database by name alone, so the log of a replaced file would be applied to
its successor. And its locks are POSIX locks, which a process loses when any of its code closes any
descriptor of the file. This module guards against both.
"""

import errno
import os
import re
import sqlite3
import stat
import struct
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
lazy import tempfile

try:
    import fcntl

    _HAS_FCNTL = True
except ImportError:  # Windows, where an open file cannot be replaced or renamed over.
    _HAS_FCNTL = False
_HAS_OFD_LOCKS = _HAS_FCNTL and sys.platform == "linux" and sys.maxsize > 2**32

# Every process that uses a log holds a shared lock on this byte of MODEL-shm.
# https://sqlite.org/walformat.html, and UNIX_SHM_DMS in os_unix.c.
_SHM_LOCK_OFFSET = 128
# And on one of the bytes from this offset of MODEL: SHARED_FIRST in os.h.
_SHARED_LOCK_OFFSET = 2**30 + 2
_DIRECTORY_LOCK_TIMEOUT_SECONDS = 2

type FileId = tuple[int, int]

# The MODEL-shm files of this process's connections, whose locks it cannot see by testing them.
_open_shm_ids = Counter[FileId | None]()


def get_file_id(path: str | Path) -> FileId | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino


def get_log_size(path: Path) -> int | None:
    """Return the size of MODEL-wal, or None if it does not exist."""
    try:
        return os.stat(f"{path}-wal").st_size
    except FileNotFoundError:
        return None


@contextmanager
def remove_stale_log(path: Path) -> Iterator[None]:
    """Remove a log that is not this file's. No other process does so until the block ends.

    If nothing has the file open, its log is empty, or in use for a file that had this name before,
    or left by a crash. Only the last kind is kept, for SQLite to recover.
    """
    if get_log_size(path) is None:
        yield
        return
    with _lock_directory(path.parent):
        uri = f"{format_file_uri(path)}?mode=rw"
        with closing(sqlite3.connect(uri, uri=True, timeout=0)) as probe:
            if _lock_exclusively(probe) and (not get_log_size(path) or _is_log_in_use(path)):
                with suppress(PermissionError):
                    _remove_log(path)
        yield


@contextmanager
def claim_log(path: Path) -> Iterator[None]:
    """Keep the log of the open file at `path` from being taken for an unused one.

    A process that finds no lock on MODEL deletes the log. So on Linux SQLite's lock is repeated
    as an open file description lock, which survives the model being read as if it were mail.
    """
    shm_id = get_file_id(f"{path}-shm")
    with open(path, "rb", buffering=0) if _HAS_OFD_LOCKS else nullcontext() as file:
        if file:
            lock = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, _SHARED_LOCK_OFFSET, 1, 0)
            fcntl.fcntl(file, fcntl.F_OFD_SETLKW, lock)
        _open_shm_ids[shm_id] += 1
        try:
            yield
        finally:
            _open_shm_ids.subtract([shm_id])
            if not _open_shm_ids[shm_id]:
                del _open_shm_ids[shm_id]


@contextmanager
def create_file(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block succeeds.

    A new file has mode 0600. A file that is replaced keeps its owner and mode.
    """
    path = path.resolve()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    os.close(descriptor)
    temporary_path = Path(name)
    try:
        yield temporary_path
        with _lock_directory(path.parent) as directory_descriptor:
            if replace:
                _copy_permissions(path, temporary_path)
            elif path.exists():
                raise FileExistsError(errno.EEXIST, "it exists already", str(path))
            _remove_log(path)
            temporary_path.replace(path)
            if directory_descriptor is not None:
                os.fsync(directory_descriptor)
    finally:
        _remove_log(temporary_path)
        temporary_path.unlink(missing_ok=True)


def delete_file(path: Path) -> None:
    path = path.resolve()
    with _lock_directory(path.parent):
        path.unlink()
        _remove_log(path)


def _copy_permissions(source: Path, target: Path) -> None:
    status = source.stat()
    if get_owner := getattr(os, "geteuid", None):
        os.chown(target, status.st_uid if get_owner() == 0 else -1, status.st_gid)
    target.chmod(stat.S_IMODE(status.st_mode))


def _lock_exclusively(probe: sqlite3.Connection) -> bool:
    """Lock the file until `probe` closes, unless any connection has it open. Writes nothing."""
    probe.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
    probe.execute("PRAGMA locking_mode = EXCLUSIVE")
    try:
        probe.execute("PRAGMA schema_version").fetchall()
    except sqlite3.DatabaseError as error:  # Another file's log can make this one unreadable.
        return not error.sqlite_errorname.startswith("SQLITE_BUSY")
    return True


def _is_log_in_use(path: Path) -> bool:
    shm_id = get_file_id(f"{path}-shm")
    if shm_id is None or not _HAS_FCNTL:
        return False
    if _open_shm_ids[shm_id]:
        return True
    with open(f"{path}-shm", "r+b") as shm_file:
        try:
            fcntl.lockf(shm_file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _SHM_LOCK_OFFSET)
        except BlockingIOError, PermissionError:
            return True
    return False


def _remove_log(path: Path) -> None:
    for suffix in ("-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[int | None]:
    """Yield a descriptor of `directory`, locked against other spamnb processes where possible.

    They hold the lock for a millisecond. A longer holder is another program, such as flock(1).
    """
    if not _HAS_FCNTL or not os.access(directory, os.R_OK):
        yield None
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        deadline = time.monotonic() + _DIRECTORY_LOCK_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.001)
        yield descriptor
    finally:
        os.close(descriptor)


def format_file_uri(path: Path) -> str:
    """Return SQLite's URI for an absolute `path`. `Path.as_uri` imports urllib and ssl: 20 ms."""
    path_bytes = os.fsencode(path.as_posix())
    escaped = re.sub(rb"[^\w/.:-]", lambda match: b"%%%02X" % ord(match[0]), path_bytes)
    return f"file:///{escaped.decode().removeprefix('/')}"
