"""The rules that give each mail folder a label, or none."""

from collections.abc import Collection

from spamnb.mail.folder_roles import FolderRole, get_folder_role, has_junk_substring
from spamnb.mail.folders import MailFolder

# Not a label of any model: such messages supply the user's correspondents.
SENT = "(sent)"

_SPAM_MODEL_LABELS = {
    FolderRole.INBOX: "ham",
    FolderRole.HAM: "ham",
    FolderRole.ARCHIVE: "ham",
    FolderRole.JUNK: "spam",
    FolderRole.SENT: SENT,
}
_LABEL_ROLES = frozenset({FolderRole.INBOX, FolderRole.HAM, FolderRole.JUNK})
# The subfolders that `--ham` and `--spam` leave out, because they plainly hold something else.
_EXCLUDED_ROLES = {
    "ham": {FolderRole.TRASH, FolderRole.JUNK, FolderRole.AMBIGUOUS},
    "spam": set(FolderRole) - {FolderRole.JUNK},
    SENT: set(FolderRole) - {FolderRole.SENT, FolderRole.ARCHIVE},
}


def infer_kind_from_folders(folders: Collection[MailFolder]) -> str:
    """Return "spam" for ham and spam folders, or for a mail account's; otherwise "topics"."""
    labels = {get_spam_model_label(folder) for folder in folders if folder.role in _LABEL_ROLES}
    top_roles = {get_folder_role(folder.names[0]) for folder in folders if folder.names}
    has_only_mail_folders = top_roles.isdisjoint({None, FolderRole.AMBIGUOUS})
    is_spam = labels == {"ham", "spam"} or has_only_mail_folders or is_mail_account(folders)
    return "spam" if is_spam else "topics"


def infer_kind_from_labels(labels: Collection[str]) -> str:
    """Return the kind of model for the `labels` of a table or an index, where any third counts."""
    return "spam" if _LABEL_ROLES.issuperset(map(get_folder_role, labels)) else "topics"


def is_mail_account(folders: Collection[MailFolder]) -> bool:
    return any(
        folder.account_depth is not None
        or (folder.names and get_folder_role(folder.names[0]) is FolderRole.INBOX)
        for folder in folders
    )


def get_spam_model_label(folder: MailFolder) -> str | None:
    """Return "ham", "spam", SENT or None for a folder of a labelled set."""
    return _SPAM_MODEL_LABELS.get(folder.role) if folder.role else None


def get_personal_label(folder: MailFolder) -> str | None:
    """Return the outermost name that the user chose, such as Work for INBOX/Work/Clients."""
    if folder.role not in (None, FolderRole.INBOX, FolderRole.ARCHIVE):
        return None
    name = next((name for name in folder.names_in_account if not get_folder_role(name)), None)
    return None if name is None or name.startswith("[") else name  # [Gmail]/Starred is a view


def accepts_named_label(folder: MailFolder, label: str) -> bool:
    """Return whether `folder`, inside a source that the user labelled, takes that `label`."""
    if label == "spam" and folder.role is FolderRole.AMBIGUOUS:
        return any(map(has_junk_substring, folder.names))
    return folder.role not in _EXCLUDED_ROLES[label]
