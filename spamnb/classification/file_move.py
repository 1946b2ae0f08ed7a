"""Move a message file into a directory or a Maildir, without overwriting or losing any.

The new name is complete before the old one is removed, so a kill leaves at worst both. Running
the move again then finds the copy, and only removes the old name.
"""

import errno
import filecmp
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count

from spamnb.mail.maildir import (
    MESSAGE_DIRECTORIES,
    find_renamed_message,
    get_unique_name,
    is_maildir_message,
)

# These parts of a Maildir file name are valid only in its own folder: the UID that mbsync and
# offlineimap record, offlineimap's folder hash, and the letters of Dovecot's keywords.
_FOLDER_STATE = re.compile(r",U=\d+|,FMD5=[0-9a-f]{32}")
_KEYWORD_LETTERS = re.compile("[a-z]")


def create_target(directory: str, is_maildir: bool) -> None:
    """Create what is missing of `directory`, readable only by its owner."""
    paths = [os.path.join(directory, name) for name in (*MESSAGE_DIRECTORIES, "tmp")]
    for path in [directory, *paths * is_maildir]:
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)


def get_target_path(path: str, directory: str, is_maildir: bool) -> str:
    """Return where `path` goes if that name is free. In a Maildir it keeps its flags.

    >>> get_target_path("Inbox/cur/17.host,U=9:2,Sa", "Junk", True)
    'Junk/cur/17.host:2,S'
    """
    parent, name = os.path.split(path)
    if not is_maildir:
        return os.path.join(directory, name)
    if not is_maildir_message(path):
        return os.path.join(directory, "new", name.replace(":", "_"))
    unique_name = get_unique_name(name)
    flags = _KEYWORD_LETTERS.sub("", name.removeprefix(unique_name))
    name = _FOLDER_STATE.sub("", unique_name) + flags
    return os.path.join(directory, os.path.basename(parent), name)


def move_file(path: str, target_path: str) -> str | None:
    """Move `path` to `target_path`, or to a numbered variant if that is taken.

    Return the new path, or None if a mail client has removed the message meanwhile.
    """
    current_path = _find_current_path(path)
    if current_path is None:
        return None
    try:
        # Unlike a rename, a link fails atomically if its name is taken.
        link = partial(os.link, os.path.realpath(current_path))
        new_path = _claim_name(current_path, target_path, link)
    except OSError:  # Another file system, or one without hard links.
        new_path = _copy_file(current_path, target_path)
    try:
        while current_path := _find_current_path(path):
            with suppress(FileNotFoundError):
                os.unlink(current_path)
                break
    except OSError:
        os.unlink(new_path)  # The source is read-only, so the message stays there alone.
        raise
    return new_path


def _find_current_path(path: str) -> str | None:
    if os.path.exists(path):
        return path
    return find_renamed_message(path) if is_maildir_message(path) else None


def _iterate_candidates(target_path: str) -> Iterator[str]:
    yield target_path
    directory, name = os.path.split(target_path)
    stem = get_unique_name(name) if is_maildir_message(target_path) else os.path.splitext(name)[0]
    for number in count(2):
        yield os.path.join(directory, f"{stem}-{number}{name.removeprefix(stem)}")


def _claim_name(path: str, target_path: str, create: Callable[[str], None]) -> str:
    """Return the first candidate name that `create` finds free, or that is a copy of `path`."""
    for candidate in _iterate_candidates(target_path):
        try:
            create(candidate)
        except FileExistsError:
            if not _is_copy(path, candidate):
                continue
        break
    return candidate


def _copy_file(path: str, target_path: str) -> str:
    directory = os.path.dirname(target_path)
    descriptor, temporary_path = tempfile.mkstemp(prefix=".spamnb-", dir=directory)
    try:
        with open(descriptor, "wb") as copy, open(path, "rb") as original:
            shutil.copyfileobj(original, copy)
            copy.flush()
            with suppress(OSError):
                shutil.copystat(path, temporary_path)  # IMAP servers take the date from it.
            os.fsync(descriptor)
        new_path = _claim_name(path, target_path, partial(_rename_exclusive, temporary_path))
        _sync_directory(directory)
        return new_path
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary_path)


def _rename_exclusive(path: str, new_path: str) -> None:
    try:
        os.link(path, new_path)
    except OSError:  # Without hard links, an empty file reserves the name.
        os.close(os.open(new_path, os.O_CREAT | os.O_EXCL, 0o600))
        os.replace(path, new_path)


def _is_copy(path: str, candidate: str) -> bool:
    """Return whether `candidate` is what an interrupted move of `path` left."""
    status = os.lstat(candidate)
    if os.path.samefile(os.path.dirname(path) or ".", os.path.dirname(candidate)):
        raise OSError(errno.EEXIST, "the source and the target are one directory", path)
    return (
        stat.S_ISREG(status.st_mode)
        and status.st_mtime_ns == os.stat(path).st_mtime_ns
        and filecmp.cmp(path, candidate, shallow=False)
    )


def _sync_directory(directory: str) -> None:
    """Two file systems commit independently, so the copy's name must be durable first."""
    if hasattr(os, "O_DIRECTORY"):
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
