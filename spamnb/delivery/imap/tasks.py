"""Turn folder listings into tasks in the journal, and run tasks so that no failure blocks them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

from imapclient.exceptions import IMAPClientError

from spamnb.delivery.audit import describe_error
from spamnb.delivery.imap.client import CONNECTION_ERRORS
from spamnb.delivery.imap.folders import INBOX
from spamnb.delivery.imap.mailbox import BATCH_MESSAGES, DownloadLimit, Listing, Mailbox
from spamnb.delivery.imap.message import ImapMessage
from spamnb.errors import ModelError
from spamnb.storage.imap_journal import FolderRecord, ImapJournal, MessageState, Task

# The limits of a first run, for each folder. Gmail suspends an account after 2,500 MB in a day.
FIRST_RUN_LIMIT = DownloadLimit(message_count=5000, byte_count=250_000_000)
SENT_LIMIT = DownloadLimit(message_count=20_000, byte_count=None)  # only headers are downloaded
MAX_FAILURE_COUNT = 3

type BatchHandler = Callable[[list[ImapMessage]], None]

logger = logging.getLogger(__name__)


@dataclass
class TaskQueue:
    mailbox: Mailbox
    journal: ImapJournal
    classify_existing: bool

    def get_uids(self, folder: str, *tasks: Task) -> list[int]:
        """Return the UIDs in `folder` that have one of `tasks`, in ascending order."""
        return sorted(
            uid for task in tasks for uid in self.journal.get_pending_copies(folder, task)
        )

    def record_listing(self, listing: Listing, kept_uids: Sequence[int] = ()) -> None:
        """Give a task to each new message in `listing`: KEEP if it is in `kept_uids`."""
        folder, status, uids = listing
        record = self.journal.get_folder(folder)
        if record is None or record.uid_validity != status.uid_validity:
            tasks = self._plan_first_run(listing, is_renumbered=record is not None)
            record = FolderRecord(status.uid_validity, max(uids, default=0), listing.highest_uid)
            self.journal.update_folder(folder, record, tasks)
            return
        known_uids = self.journal.get_uids(folder)
        # Yahoo lists only the newest 10,000 messages, so a deletion can reveal an old one.
        tasks = {
            uid: Task.RECEIVE if uid > record.initial_uid else None for uid in uids - known_uids
        }
        self.journal.update_folder(
            folder,
            record._replace(highest_uid=listing.highest_uid),
            tasks | dict.fromkeys(kept_uids, Task.KEEP),
            removed_uids=known_uids - uids,
            locate_removed=folder == self.mailbox.junk,
        )

    def process_messages(self, folder: str, uids: list[int], handler: BatchHandler) -> None:
        """Download `uids` and pass them to `handler`, which records them in the journal."""
        for messages in self.fetch_messages(folder, uids):
            self.apply_handler(messages, handler)

    def fetch_messages(self, folder: str, uids: list[int]) -> Iterator[list[ImapMessage]]:
        """Yield batches of messages, and count a failure for each message that is missing."""
        # A message that has failed is fetched last and alone, as it may break the connection.
        failed_uids = self.journal.get_failed_uids(folder).intersection(uids) if uids else set()
        other_uids = [uid for uid in uids if uid not in failed_uids]
        for batch in (*batched(other_uids, BATCH_MESSAGES, strict=False), *zip(failed_uids)):
            missing_uids = set(batch)
            try:
                for messages in self.mailbox.fetch_messages(folder, batch):
                    missing_uids.difference_update(message.uid for message in messages)
                    yield messages
            except CONNECTION_ERRORS:
                self._record_failures(folder, missing_uids, "the connection failed")
                raise
            self._record_failures(folder, missing_uids, "the server did not return it")

    def apply_handler(self, messages: list[ImapMessage], handler: BatchHandler) -> None:
        """Call `handler`. If it fails, call it on each message alone and count the failures."""
        try:
            if messages:
                handler(messages)
        except (*CONNECTION_ERRORS, ModelError):
            raise  # No message is the cause, so the tasks stay as they are until the next pass.
        except Exception as error:
            if len(messages) > 1:
                for message in messages:
                    self.apply_handler([message], handler)
                return
            (message,) = messages
            cause = str(error) if isinstance(error, IMAPClientError) else describe_error(error)
            if self._record_failures(message.folder, {message.uid}, cause):
                # This also cancels a pending move, which would hide a later move by the user.
                state = MessageState.KEPT if self.journal.has_pending_move(message) else None
                self.journal.record_copies([message], state)

    def _record_failures(self, folder: str, uids: set[int], cause: str) -> bool:
        """Count and log a failure for each of `uids`. Return whether any task was cancelled."""
        is_any_cancelled = False
        for uid in sorted(uids):
            is_cancelled = self.journal.record_failure(folder, uid, MAX_FAILURE_COUNT)
            action = "skipped" if is_cancelled else "will retry"
            logger.warning("%s UID %d failed, %s: %s", folder, uid, action, cause)
            is_any_cancelled |= is_cancelled
        return is_any_cancelled

    def _plan_first_run(self, listing: Listing, is_renumbered: bool) -> dict[int, Task | None]:
        """Return a task for each of the newest messages, and None for each of the others."""
        folder, _, uids = listing
        limit = SENT_LIMIT if folder in self.mailbox.folders.sent else FIRST_RUN_LIMIT
        newest_uids = self.mailbox.select_newest_uids(folder, uids, limit)
        # Renumbered mail is recognized by its content, but only if all of it was downloaded.
        is_recognizable = is_renumbered and not self.journal.get_unfetched_uids(folder)
        tasks: dict[int, Task | None] = dict.fromkeys(uids)
        tasks |= dict.fromkeys(newest_uids, Task.RECEIVE if is_recognizable else Task.TRAIN)
        if folder == INBOX and self.classify_existing and not is_renumbered:
            unread_uids = self.mailbox.search_uids(folder, "UNSEEN").intersection(newest_uids)
            tasks |= dict.fromkeys(unread_uids, Task.RECEIVE)
        return tasks
