"""Read the folder of a message in a Proton Mail export from the JSON file beside it."""

import json
from contextlib import suppress

from spamnb.mail.folders import MailFolder

# Proton's system labels, in order of precedence. Mail in a personal folder has none of them.
_FOLDER_NAMES = {"3": "Trash", "4": "Spam", "8": "Drafts", "7": "Sent", "0": "Inbox"}
_MAX_METADATA_BYTES = 2**20


def get_metadata_path(message_path: str) -> str:
    return message_path.removesuffix(".eml") + ".metadata.json"


def read_proton_folder(message_path: str) -> MailFolder | None:
    """Return the folder of the message at `message_path`, or None without valid metadata."""
    with (
        suppress(OSError, ValueError, LookupError, TypeError, RecursionError),
        open(get_metadata_path(message_path), "rb") as file,
    ):
        label_ids = set(json.loads(file.read(_MAX_METADATA_BYTES))["Payload"]["LabelIDs"])
        names = (name for label_id, name in _FOLDER_NAMES.items() if label_id in label_ids)
        return MailFolder((next(names, "Archive"),), account_depth=0)
    return None
