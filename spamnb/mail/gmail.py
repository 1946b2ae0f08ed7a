"""Read the folder of a message in a Gmail Takeout mbox from its X-Gmail-Labels field."""

import csv
import re

from spamnb.mail.folder_roles import FolderRole, get_folder_role
from spamnb.mail.headers import decode_header

# Takeout writes these fields above all others, where a sender cannot forge them.
_LABELS_FIELD = re.compile(
    rb"(?i)(?:X-GM-THRID:.*\n)?X-Gmail-Labels:(.*(?:\n[ \t].*)*)|X-GM-THRID:()"
)
_STATE_LABEL = re.compile(r"(?i)opened|unread|important|starred|category[ _].*|imap_.*")
# A message has several labels. The first of these roles among them decides.
_ROLE_PRECEDENCE = (
    *(FolderRole.TRASH, FolderRole.JUNK, FolderRole.OTHER, FolderRole.SENT),
    *(FolderRole.AMBIGUOUS, FolderRole.HAM, FolderRole.INBOX, FolderRole.ARCHIVE),
)


def get_gmail_folder_names(raw: bytes) -> tuple[str, ...] | None:
    """Return the path of the folder that a Takeout message is in, or None for other mail.

    >>> get_gmail_folder_names(b"X-Gmail-Labels: Unread,Inbox,Spam\\n")
    ('Spam',)
    >>> get_gmail_folder_names(b'X-Gmail-Labels: Opened,"Bills, paid"\\n')
    ('Archived', 'Bills, paid')
    """
    match = _LABELS_FIELD.match(raw)
    if match is None:
        return None
    fields = next(csv.reader([decode_header(match[1] or b"")], skipinitialspace=True), [])
    labels = [label for label in fields if label and not _STATE_LABEL.fullmatch(label)]
    labels_by_role = {get_folder_role(label): label for label in reversed(labels)}
    role = next((role for role in _ROLE_PRECEDENCE if role in labels_by_role), None)
    name = labels_by_role[role] if role else "Archived"
    if None in labels_by_role and role in (None, FolderRole.INBOX, FolderRole.ARCHIVE):
        return name, labels_by_role[None]
    return (name,)
