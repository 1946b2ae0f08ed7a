"""List an account's folders, and find the junk folder, the Sent folders and the ham folders."""

import logging
from typing import NamedTuple

from imapclient import IMAPClient, imap_utf7

from spamnb.delivery.destinations import HAM_DESTINATION_ROLES
from spamnb.errors import InputError
from spamnb.mail.folder_roles import FolderRole, get_folder_role, get_special_use_role

INBOX = "INBOX"
# Providers put their standard folders at the top level or directly below one of these.
_STANDARD_PARENTS = ("", "inbox", "[gmail]", "[google mail]")

logger = logging.getLogger(__name__)


class AccountFolders(NamedTuple):
    junk: str
    sent: list[str]
    ham: list[str]  # besides the Inbox: a message moved here from Junk is ham
    selectable: list[str]


class _Folder(NamedTuple):
    name: str
    path: list[str]  # the components of `name`
    special_use: FolderRole | None
    is_selectable: bool

    @property
    def role(self) -> FolderRole | None:
        return self.special_use or get_folder_role(self.path[-1])

    def is_standard(self, role: FolderRole) -> bool:
        """Return whether this is the account's own folder for `role`."""
        parent = "/".join(self.path[:-1]).lower()
        return self.role is role and (self.special_use is role or parent in _STANDARD_PARENTS)


def find_folders(client: IMAPClient, junk_name: str | None) -> AccountFolders:
    """Classify the account's folders. `junk_name` overrides the search for the junk folder."""
    all_folders = _list_folders(client)
    folders = [
        folder for folder in all_folders if folder.is_selectable and folder.name.upper() != INBOX
    ]
    junk = _find_junk_folder(folders, junk_name)
    folders.remove(junk)
    excluded_paths = [
        folder.path for folder in all_folders if folder.role not in HAM_DESTINATION_ROLES
    ]
    excluded_paths.append(junk.path)
    return AccountFolders(
        junk.name,
        [folder.name for folder in folders if folder.is_standard(FolderRole.SENT)],
        [
            folder.name
            for folder in folders
            if not any(folder.path[: len(path)] == path for path in excluded_paths)
        ],
        [INBOX, junk.name, *(folder.name for folder in folders)],
    )


def _find_junk_folder(folders: list[_Folder], junk_name: str | None) -> _Folder:
    if junk_name is not None:
        candidates = [folder for folder in folders if folder.name == junk_name]
    else:
        candidates = [folder for folder in folders if folder.is_standard(FolderRole.JUNK)]
    if not candidates:
        suffix = f" named {junk_name}" if junk_name else ""
        raise InputError(
            f"the account has no junk folder{suffix}: create one, or name it with --junk"
        )

    def compute_rank(folder: _Folder) -> tuple[bool, bool, str]:
        leaf_name = folder.path[-1].lower()
        return folder.special_use is None, leaf_name not in ("junk", "spam"), leaf_name

    return min(candidates, key=compute_rank)


def _list_folders(client: IMAPClient) -> list[_Folder]:
    # Decode each name separately, so that one invalid name does not fail the whole list.
    client.folder_encode = False
    try:
        entries = client.list_folders()
    finally:
        client.folder_encode = True
    folders = []
    for flags, delimiter, encoded_name in entries:
        try:
            name = imap_utf7.decode(encoded_name)
        except UnicodeError:
            logger.warning("skipped the folder %r: its name is not modified UTF-7", encoded_name)
            continue
        attributes = [flag.decode("latin-1").lower() for flag in flags]
        path = name.split(delimiter.decode()) if delimiter else [name]
        special_use = next(filter(None, map(get_special_use_role, attributes)), None)
        is_selectable = {"\\noselect", "\\nonexistent"}.isdisjoint(attributes)
        folders.append(_Folder(name, path, special_use, is_selectable))
    return folders
