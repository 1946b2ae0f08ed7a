"""Find mail that the user moved out of Junk: unseen by the watcher, or into a personal folder."""

from collections.abc import Iterator
from datetime import datetime

from spamnb.delivery.imap.client import skip_unreadable_folder
from spamnb.delivery.imap.folders import INBOX
from spamnb.delivery.imap.mailbox import DownloadLimit, Listing, Mailbox
from spamnb.delivery.imap.message import ImapMessage
from spamnb.storage.imap_journal import FolderRecord, ImapJournal

# How much of a folder's new mail is searched for messages that left Junk.
SEARCH_LIMIT = DownloadLimit(message_count=1000, byte_count=50_000_000)


def find_possible_rescues(
    mailbox: Mailbox, journal: ImapJournal, inbox: Listing, junk: Listing
) -> list[int]:
    """Return the new UIDs in `inbox` that may have left Junk before they were downloaded there.

    Call it before either listing is recorded in `journal`.
    """
    record = journal.get_folder(INBOX)
    if record is None or record.uid_validity != inbox.status.uid_validity:
        return []
    known_uids = journal.get_uids(INBOX)
    new_uids = sorted(uid for uid in inbox.uids - known_uids if uid > record.initial_uid)
    missed_count = _count_missed_junk(mailbox, journal, inbox, junk) if new_uids else 0
    if not missed_count:
        return []
    # A move keeps the arrival date, so a moved message can be older than one with a lower UID.
    previous_uids = sorted(known_uids & inbox.uids)[-1:]
    latest_date, moved_uids = datetime.min, []
    for uid, date in mailbox.fetch_arrival_dates(INBOX, previous_uids + new_uids).items():
        if date < latest_date:
            moved_uids.append(uid)
        latest_date = max(latest_date, date)
    return moved_uids if len(moved_uids) >= missed_count else new_uids


def _count_missed_junk(
    mailbox: Mailbox, journal: ImapJournal, inbox: Listing, junk: Listing
) -> int:
    """Count the messages that have left Junk without being downloaded."""
    record = journal.get_folder(junk.folder)
    if record is None or record.uid_validity != junk.status.uid_validity:
        return 0
    unfetched_count = len(journal.get_unfetched_uids(junk.folder) - junk.uids)
    # A UID that was assigned since the last listing, and is absent now, belonged to such a message.
    start_uid = junk.highest_uid if record.highest_uid is None else record.highest_uid
    if inbox.uids.isdisjoint(junk.uids):
        # A server may number all folders from one counter. Then a gap between UIDs means nothing,
        # and neither does a UIDNEXT that every folder shares.
        start_uid = max(start_uid, max(junk.uids, default=0))
        if start_uid < junk.highest_uid and mailbox.is_uid_next_shared(junk.status.uid_next):
            return unfetched_count
    present_count = sum(uid > start_uid for uid in junk.uids)
    return unfetched_count + max(junk.highest_uid - start_uid - present_count, 0)


class HamFolderSearch:
    """Search the mail that has reached the ham folders since the previous search.

    Older mail is excluded, because a backup copy of a spam is not a rescue.
    """

    def __init__(self, mailbox: Mailbox, journal: ImapJournal) -> None:
        """Record each folder's highest UID, which `commit` makes the start of the next search."""
        self.mailbox = mailbox
        self.journal = journal
        self.records: dict[str, FolderRecord] = {}
        mailbox.refresh_folders()
        for folder in mailbox.folders.ham:
            with skip_unreadable_folder(folder):
                status = mailbox.select_folder(folder)
                if status.uid_next is None:
                    highest_uid = mailbox.list_messages(folder).highest_uid
                else:
                    highest_uid = status.uid_next - 1
                self.records[folder] = FolderRecord(status.uid_validity, highest_uid, highest_uid)

    def find_messages(self, delivery_keys: set[bytes | None]) -> Iterator[ImapMessage]:
        """Yield one copy of each delivery in `delivery_keys` that is found."""
        remaining_keys = set(delivery_keys)
        for folder in self.records:
            if not remaining_keys:
                return
            with skip_unreadable_folder(folder):
                for batch in self.mailbox.fetch_messages(folder, self._find_new_uids(folder)):
                    for message in batch:
                        if message.delivery_key in remaining_keys and not message.is_deleted:
                            remaining_keys.remove(message.delivery_key)
                            yield message

    def commit(self) -> None:
        for folder, record in self.records.items():
            self.journal.update_folder(folder, record)

    def _find_new_uids(self, folder: str) -> list[int]:
        listing = self.mailbox.list_messages(folder)
        record = self.journal.get_folder(folder)
        is_known = record is not None and record.uid_validity == listing.status.uid_validity
        start_uid = record.initial_uid if record and is_known else 0
        new_uids = {uid for uid in listing.uids if uid > start_uid}
        return self.mailbox.select_newest_uids(folder, new_uids, SEARCH_LIMIT)
