"""List the files of a source with the mail folders that their messages are in."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.mail.files import FileFormat, detect_file_format, read_messages
from spamnb.mail.folder_roles import get_folder_role
from spamnb.mail.folders import (
    ErrorHandler,
    MailFolder,
    find_mail_files,
    is_account_maildir,
    may_hold_folder,
    scan_directory,
    split_folder_name,
)
from spamnb.mail.maildir import MESSAGE_DIRECTORIES, get_folder_path, is_maildir_message
from spamnb.mail.proton import get_metadata_path, read_proton_folder

_INBOX = MailFolder(("Inbox",))


class FolderEntry(NamedTuple):
    """A file, or the part of an archive or a Gmail mbox that is in one folder."""

    path: str
    folder: MailFolder  # relative to the source
    is_mbox: bool = False
    inner_folder: MailFolder | None = None  # relative to the archive or Gmail mbox
    message_count: int = 1  # as far as it is known: a file counts as one

    @property
    def folder_path(self) -> str | None:
        """The path that names this entry's folder on a command line, if there is one."""
        if self.inner_folder is not None:
            return None
        return self.path if self.is_mbox else get_folder_path(self.path)


def list_folder_entries(
    source: str, on_error: ErrorHandler, maildir_folder: MailFolder
) -> Iterator[FolderEntry]:
    """Yield the entries of `source`. `maildir_folder` names the top of a Maildir at its root."""
    has_metadata: dict[MailFolder, bool] = {}  # The first message of each folder decides.
    for path, folder in find_mail_files(source, on_error):
        is_source = path == source
        file_format = FileFormat.MESSAGE
        if is_source or may_hold_folder(path, folder):
            file_format = detect_file_format(path)
        if path.endswith(".eml") and not is_source:
            if folder not in has_metadata:
                has_metadata[folder] = os.path.exists(get_metadata_path(path))
            if has_metadata[folder] and (proton_folder := read_proton_folder(path)):
                folder = folder.join(proton_folder)
        if file_format is FileFormat.MESSAGE:
            is_maildir_top = not folder.names and not is_source and is_maildir_message(path)
            yield FolderEntry(path, maildir_folder if is_maildir_top else folder)
            continue
        # The name of a Gmail mbox, "All mail Including Spam and Trash", is not a folder.
        if not is_source and file_format is not FileFormat.GMAIL_MBOX:
            folder = folder.join_names(*split_folder_name(os.path.basename(path)))
        if file_format is FileFormat.MBOX:
            yield FolderEntry(path, folder, is_mbox=True)
        else:
            yield from _list_inner_entries(path, folder, maildir_folder)


def get_maildir_folder(source: str) -> MailFolder:
    """Return the folder at the top of the Maildir `source`: Inbox, unless it is one like .Junk."""
    parent, name = os.path.split(os.path.abspath(source))
    if name in MESSAGE_DIRECTORIES:
        parent, name = os.path.split(parent)
    folder = MailFolder(split_folder_name(name))
    if os.path.isdir(source):
        if os.path.isdir(os.path.join(parent, "cur")):
            return folder
        with suppress(OSError):  # It is reported when the files are listed.
            if folder.role and is_account_maildir(name, scan_directory(source), folder):
                return _INBOX
    return folder if folder.role else _INBOX


def _list_inner_entries(
    path: str, outer_folder: MailFolder, maildir_folder: MailFolder
) -> Iterator[FolderEntry]:
    errors: list[InputError] = []  # They are reported when the file is read for its messages.
    message_counts = Counter[MailFolder]()
    maildir_tops = set()
    for name, _, folder in read_messages(path, errors.append):
        message_counts[folder] += 1
        if not folder.names and is_maildir_message(name):
            maildir_tops.add(folder)
    if not message_counts:
        yield FolderEntry(path, outer_folder)
    wrapper_depth = _count_wrapper_directories(message_counts)
    for inner_folder, message_count in message_counts.items():
        depth = inner_folder.account_depth
        folder = outer_folder.join(
            MailFolder(inner_folder.names[wrapper_depth:], depth and max(depth - wrapper_depth, 0))
        )
        if inner_folder in maildir_tops and not folder.names:
            folder = maildir_folder
        yield FolderEntry(path, folder, False, inner_folder, message_count)


def _count_wrapper_directories(folders: Collection[MailFolder]) -> int:
    """Count the directories in which an archiver wrapped all `folders`. They are not labels."""
    depth = 0
    for names in zip(*(folder.names[:-1] for folder in folders if folder.names), strict=False):
        if len(set(names)) > 1 or get_folder_role(names[0]):
            break
        depth += 1
    return depth
