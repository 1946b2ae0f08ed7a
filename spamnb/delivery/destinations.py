"""Decide whether moving a message from Junk to another folder labels it as ham."""

import re

from spamnb.mail.folder_roles import FolderRole, get_folder_role

# None is the role of a personal folder. A subfolder qualifies only if all of its parents do.
HAM_DESTINATION_ROLES = frozenset({None, FolderRole.INBOX, FolderRole.HAM, FolderRole.ARCHIVE})

_DESTINATION_LINE = re.compile(rb"X-Spamnb-Folder:(.*)\n")


def parse_destination(raw: bytes) -> tuple[bool, bytes]:
    """Return whether `raw` may be learned as ham, and `raw` without its X-Spamnb-Folder line.

    spamc cannot send extra request headers, so an IMAP server's hook names the destination folder
    on the first line of the message. Without that line, the label is not restricted.

    >>> parse_destination(b"X-Spamnb-Folder: INBOX.Papierkorb\\nTo: bob\\n")
    (False, b'To: bob\\n')
    """
    line = _DESTINATION_LINE.match(raw)
    if line is None:
        return True, raw
    roles = map(get_folder_role, re.split(r"[./]", line[1].decode(errors="replace")))
    return HAM_DESTINATION_ROLES.issuperset(roles), raw[line.end() :]
