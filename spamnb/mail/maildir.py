"""Maildir file names, and following a message that a mail client renames during a run."""

import os
import re
import time
from contextlib import suppress
from functools import lru_cache

MESSAGE_DIRECTORIES = ("cur", "new")

_FLAGS = re.compile(r"[:;!]2,[A-Za-z]*$")  # Windows file names cannot have a colon
_TRASHED_FLAG = re.compile(r"[:;!]2,[A-Z]*T[A-Za-z]*$")
# A directory changed this recently may change again without a new modification time.
_TIMESTAMP_RESOLUTION_NS = 20_000_000


def is_maildir_message(path: str) -> bool:
    # It runs for every file, and is five times as fast as the functions of os.path.
    directory = path.replace(os.sep, "/").rpartition("/")[0]
    return directory.rpartition("/")[2] in MESSAGE_DIRECTORIES


def is_trashed(file_name: str) -> bool:
    return "2," in file_name and _TRASHED_FLAG.search(file_name) is not None


def get_unique_name(file_name: str) -> str:
    """Return the part of `file_name` that stays the same when the message's flags change."""
    return _FLAGS.sub("", file_name)


def get_folder_path(path: str) -> str:
    """Return the directory of the folder that holds `path`: a Maildir's cur/ and new/ are one."""
    directory = os.path.dirname(path)
    return os.path.dirname(directory) if is_maildir_message(path) else directory


def find_renamed_message(path: str) -> str | None:
    """Return the path in cur/ of the message that was at `path`, or None if it is gone."""
    directory = os.path.join(get_folder_path(path), "cur")
    unique_name = get_unique_name(os.path.basename(path))
    # The usual renames need no listing, which would be repeated for each message that moves.
    for flags in (":2,", ":2,S"):
        if os.path.exists(candidate := os.path.join(directory, unique_name + flags)):
            return candidate
    with suppress(OSError):
        modified_ns, now_ns = os.stat(directory).st_mtime_ns, time.time_ns()
        version = now_ns if abs(now_ns - modified_ns) < _TIMESTAMP_RESOLUTION_NS else modified_ns
        if name := _index_directory(directory, version).get(unique_name):
            return os.path.join(directory, name)
    return None


@lru_cache(maxsize=1)
def _index_directory(directory: str, version: int) -> dict[str, str]:
    """Map unique names to file names. `version` only invalidates the cache."""
    return {get_unique_name(name): name for name in os.listdir(directory)}
