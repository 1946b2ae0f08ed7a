"""Find the files that may hold mail in a directory tree, and the mail folder of each.

The layouts are Maildir and Maildir++, offlineimap's, and the stores of Thunderbird, Apple Mail,
Evolution and KMail. The same rules serve a directory on disk and the members of an archive.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

lazy from imapclient import imap_utf7

from spamnb import charsets
from spamnb.errors import InputError
from spamnb.mail.maildir import MESSAGE_DIRECTORIES, get_unique_name, is_maildir_message, is_trashed
lazy from spamnb.mail.folder_roles import FolderRole, get_folder_role, get_path_role

ErrorHandler = Callable[[InputError], object]

MESSAGE_SUFFIXES = (".eml", ".emlx", ".msg", ".eml.gz")

# What mail servers and clients keep beside the messages.
_METADATA_PREFIXES = ("dovecot-", "dovecot.", "courierimap", "courierpop", "cyrus.")
_METADATA_SUFFIXES = (
    *(".msf", ".dat", ".wdseml", ".mozeml", "filterlog.html", "junklog.html"),  # Thunderbird
    *(".plist", ".emlxpart", "table_of_contents"),  # Apple Mail
    *(".index", ".index.data", ".cmeta", ".ev-summary"),  # Evolution, KMail
    *(
        ".lock",
        ".sqlite",
        ".db",
        ".sieve",
    ),
    *(".model", "-wal", "-shm", "-journal", "-lock"),  # a model that is kept with the mail
)
_METADATA_NAMES = ("maildirfolder", "maildirsize", "desktop.ini", "archive_browser.html")
_SIDECAR_SUFFIXES = (".json", ".meta")  # metadata only beside message files
_CONTAINER_SUFFIXES = (".mbox", ".mbx", ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst")
_THUNDERBIRD_MAIL_DIRECTORIES = ("Mail", "ImapMail")
_NUMBER = re.compile(r"([0-9]+)")
_STORAGE_SUFFIXES = r"(?i)(\.(sbd|mbox|mbx|txt|zip|tar|tgz|gz|bz2|xz|zst|directory))+$"


class MailFolder(NamedTuple):
    """A folder as a mail client shows it."""

    names: tuple[str, ...] = ()  # the path from the source, outermost first
    # How many of `names` only lead to an account, as in vmail/DOMAIN/USER/Maildir.
    # None if the layout is not known to be an account's.
    account_depth: int | None = None

    @property
    def names_in_account(self) -> tuple[str, ...]:
        return self.names[self.account_depth :]

    @property
    def role(self) -> FolderRole | None:
        return get_path_role(self.names)

    def join(self, child: MailFolder) -> MailFolder:
        """Return the folder `child`, which is relative to this one."""
        if child.account_depth == 0 and self.role is FolderRole.JUNK:
            return self  # The user filed it as junk after the provider labelled it.
        if child.account_depth is None:
            return self.join_names(*child.names)
        return MailFolder(self.names + child.names, len(self.names) + child.account_depth)

    def join_names(self, *names: str) -> MailFolder:
        return MailFolder(self.names + names, self.account_depth)


TOP_FOLDER = MailFolder()


class DirectoryListing(NamedTuple):
    files: Collection[str]
    directories: Collection[str]

    @property
    def is_maildir(self) -> bool:
        return any(name in self.directories for name in MESSAGE_DIRECTORIES)

    @property
    def is_thunderbird_profile(self) -> bool:
        has_mail = "Mail" in self.directories and "prefs.js" in self.files
        return has_mail or "ImapMail" in self.directories


class UnreadableError(InputError):
    """A file or directory, or the rest of one, cannot be read."""

    @classmethod
    def from_os_error(cls, path: str, error: Exception) -> UnreadableError:
        return cls(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")


def find_mail_files(source: str, on_error: ErrorHandler) -> Iterator[tuple[str, MailFolder]]:
    """Yield each path under `source` in natural order (2 before 10). A file yields itself."""
    if not os.path.isdir(source):
        return iter([(source, MailFolder())])
    visited_inodes: set[tuple[int, int]] = set()  # symbolic links may form a cycle
    prefetched: dict[str, DirectoryListing] = {}

    def list_directory(directory: str) -> DirectoryListing:
        if directory in prefetched:
            return prefetched.pop(directory)
        listing = scan_once(directory)
        if all(name in listing.directories for name in MESSAGE_DIRECTORIES):
            # A client moves files from new/ to cur/, so in this order each is listed at least once.
            new_path, cur_path = os.path.join(directory, "new"), os.path.join(directory, "cur")
            new, cur = scan_once(new_path), scan_once(cur_path)
            moved = {get_unique_name(name) for name in cur.files if new.files} - set(cur.files)
            prefetched[cur_path] = cur
            prefetched[new_path] = new._replace(files=set(new.files) - moved)
        return listing

    def scan_once(directory: str) -> DirectoryListing:
        try:
            status = os.stat(directory)
            if (status.st_dev, status.st_ino) not in visited_inodes:
                visited_inodes.add((status.st_dev, status.st_ino))
                return scan_directory(directory)
        except OSError as error:
            parent, name = os.path.split(directory)
            is_hidden = name.startswith(".") and not os.path.isdir(os.path.join(parent, "cur"))
            if directory == source or not is_hidden:
                on_error(UnreadableError.from_os_error(directory, error))
        return DirectoryListing((), ())

    return walk_mail_tree(source, list_directory)


def walk_mail_tree(
    root: str, list_directory: Callable[[str], DirectoryListing]
) -> Iterator[tuple[str, MailFolder]]:
    """Yield the path and folder of each file under `root` that may hold mail."""
    pending = [(root, MailFolder())]
    while pending:
        directory, folder = pending.pop()
        directory_name = os.path.basename(directory)
        listing = list_directory(directory)
        is_hidden = directory != root and directory_name.startswith(".")
        if is_hidden and not (listing.is_maildir or directory_name.endswith(".directory")):
            continue  # neither a Maildir++ folder, such as .Junk, nor KMail's subfolders
        prefix = os.path.join(directory, "")
        # Maildir names start with a timestamp of ten digits, so a plain sort orders them too.
        names = _select_files(listing)
        is_timestamped = all(name[:10].isdigit() and name[10:11] == "." for name in names)
        for name in sorted(names) if is_timestamped else _sort_naturally(names):
            yield prefix + name, folder
        inbox = folder
        if directory != root and is_account_maildir(directory_name, listing, folder):
            folder = MailFolder(folder.names, len(folder.names))
            inbox = folder.join_names("Inbox")
        elif listing.is_thunderbird_profile:  # ImapMail/SERVER/FOLDER
            folder = MailFolder(folder.names, len(folder.names) + 2)
        for name in reversed(_sort_naturally(_select_directories(listing))):
            is_inbox = name in MESSAGE_DIRECTORIES
            child = inbox if is_inbox else folder.join_names(*split_folder_name(name))
            pending.append((prefix + name, child))


def split_folder_name(file_name: str) -> tuple[str, ...]:
    """Return the nested folders that a directory or an mbox stands for.

    >>> split_folder_name(".Lists.R"), split_folder_name("INBOX.Junk")
    (('Lists', 'R'), ('INBOX', 'Junk'))
    >>> split_folder_name("sci.space"), split_folder_name("&V4NXPpCuTvY-.mbox")
    (('sci.space',), ('垃圾邮件',))
    """
    name = re.sub(_STORAGE_SUFFIXES, "", charsets.decode_bytes(os.fsencode(file_name)))
    if re.search("&[A-Za-z0-9+,]+-", name):  # IMAP's modified UTF-7
        with suppress(UnicodeError):
            name = str(imap_utf7.decode(name.encode()))
    parent = name.partition(".")[0]
    is_nested = parent != name and (
        not parent or parent.startswith("[") or get_folder_role(parent) is FolderRole.INBOX
    )
    return tuple(filter(None, name.split("."))) if is_nested else (name,)


def may_hold_folder(path: str, folder: MailFolder = TOP_FOLDER) -> bool:
    """Return whether the file at `path` in `folder` could be a folder itself, such as an mbox.

    Content alone does not tell, since single messages may start with a From line too; and this
    spares opening each numbered file of a large corpus.
    """
    if path.lower().endswith(MESSAGE_SUFFIXES) or is_maildir_message(path):
        return False
    name = os.path.basename(path)
    if name.lower().endswith(_CONTAINER_SUFFIXES):
        return True
    if not folder.names_in_account:
        return not name[:5].isdigit() or len(name) < 5  # "2024", but not "00001.7c53"
    return not name[0].isdigit() and (
        not _NUMBER.search(name) or get_path_role(split_folder_name(name)) is not None
    )


def scan_directory(directory: str) -> DirectoryListing:
    """Return the names in a directory on disk, following symbolic links."""
    files, directories = [], []
    with os.scandir(directory) as entries:
        for entry in entries:
            try:
                if entry.is_file():
                    files.append(entry.name)
                elif entry.is_dir():
                    directories.append(entry.name)
                else:
                    entry.stat()  # A pipe or a device is ignored.
            except OSError:
                files.append(entry.name)  # a broken link, which is reported when it is read
    return DirectoryListing(files, directories)


def is_account_maildir(name: str, listing: DirectoryListing, folder: MailFolder) -> bool:
    """Return whether the directory `name` is the top of an account, and so is its Inbox."""
    if not listing.is_maildir:
        return False
    subfolders = [split_folder_name(child) for child in listing.directories if child[0] == "."]
    if folder.role is FolderRole.AMBIGUOUS:  # A junk folder has no junk folder of its own.
        return FolderRole.JUNK in map(get_path_role, subfolders)
    return folder.role is None and bool(subfolders or name.lower() in ("maildir", ".maildir"))


def _select_files(listing: DirectoryListing) -> list[str]:
    if listing.is_thunderbird_profile or "profiles.ini" in listing.files:
        return []
    suffixes: tuple[str, ...] = _METADATA_SUFFIXES
    if any(name.lower().endswith(MESSAGE_SUFFIXES) for name in listing.files):
        suffixes += _SIDECAR_SUFFIXES
    names: tuple[str, ...] = _METADATA_NAMES
    if listing.is_maildir:
        names += ("subscriptions",)  # Dovecot's list of folders; elsewhere it may be an mbox

    def may_hold_mail(name: str) -> bool:
        if name.startswith(".") or is_trashed(name):
            return False
        lowered = name.lower()
        return lowered.endswith((".eml", ".mbox")) or not (
            ".imap-" in lowered
            or lowered.startswith(_METADATA_PREFIXES)
            or lowered.endswith(suffixes)
            or lowered in names
        )

    return list(filter(may_hold_mail, listing.files))


def _select_directories(listing: DirectoryListing) -> list[str]:
    if listing.is_thunderbird_profile:
        return [name for name in listing.directories if name in _THUNDERBIRD_MAIL_DIRECTORIES]
    excluded = {"__MACOSX"}
    if listing.is_maildir:
        excluded.add("tmp")  # deliveries in progress
    if "Messages" in listing.directories:
        excluded.add("Attachments")  # Apple Mail
    if "profiles.ini" in listing.files:
        excluded |= {"Crash Reports", "Pending Pings"}  # Thunderbird
    return [
        name
        for name in listing.directories
        if name not in excluded and not name.startswith("courierimap")
    ]


def _sort_naturally(names: list[str]) -> list[str]:
    """Each number is prefixed with its length, so that 2 sorts before 10."""
    # One pass is several times as fast as one per name. An archive's names can have any length.
    pieces = _NUMBER.split("\0".join([name[:255] for name in names]))
    numbers = [digits.lstrip("0") for digits in pieces[1::2]]
    pieces[1::2] = [f"\x01{chr(len(digits) + 1)}{digits}" for digits in numbers]
    return [name for _, name in sorted(zip("".join(pieces).split("\0"), names, strict=False))]
