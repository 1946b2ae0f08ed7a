"""One pass over an account: learn from the user's moves, and classify new mail.

A pass can be interrupted anywhere and repeated. Learning precedes its record in the journal,
because learning twice changes nothing. A move follows its record, or it would look like the user's.
"""

import logging
import math
from dataclasses import dataclass
from itertools import zip_longest

from spamnb.delivery.audit import log_verdict
from spamnb.delivery.imap.client import skip_unreadable_folder
from spamnb.delivery.imap.folders import INBOX
from spamnb.delivery.imap.learner import Learner
from spamnb.delivery.imap.mailbox import BATCH_MESSAGES, Mailbox
from spamnb.delivery.imap.message import ImapMessage
from spamnb.delivery.imap.rescues import HamFolderSearch, find_possible_rescues
from spamnb.delivery.imap.tasks import MAX_FAILURE_COUNT, TaskQueue
from spamnb.delivery.verdict import classify_for_delivery
from spamnb.mail.digest import compute_message_digest
from spamnb.mail.message import read_message
from spamnb.storage.imap_journal import FolderRecord, ImapJournal, MessageState, Task

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class WatchOptions:
    junk_name: str | None = None
    interval_seconds: int = 30
    once: bool = False
    classify_existing: bool = False  # on the first run, classify the Inbox's unread mail
    read_sent: bool = True


class ImapSynchronizer:
    def __init__(
        self, mailbox: Mailbox, journal: ImapJournal, learner: Learner, options: WatchOptions
    ) -> None:
        self.mailbox = mailbox
        self.junk = mailbox.junk
        self.journal = journal
        self.learner = learner
        self.options = options
        self.queue = TaskQueue(mailbox, journal, options.classify_existing)
        self._has_moved_messages = False
        self._searched_junk_record: FolderRecord | None = None

    def synchronize_account(self) -> bool:
        """Make one pass. Return whether mail from the first run remains to be learned."""
        # Junk is listed first and recorded last, so that no message leaves it undetected.
        junk_listing = self.mailbox.list_messages(self.junk)
        inbox_listing = self.mailbox.list_messages(INBOX)
        kept_uids = find_possible_rescues(self.mailbox, self.journal, inbox_listing, junk_listing)
        self.queue.record_listing(inbox_listing, kept_uids)
        self.queue.record_listing(junk_listing)
        if self.options.read_sent:
            self._learn_sent()
        has_backlog = self._train_next_batch()
        self._process_junk()
        self._learn_marked_not_junk()
        self._learn_returned()
        self._process_inbox(has_backlog)
        self._learn_rescued()
        return has_backlog

    def _learn_sent(self) -> None:
        def learn_batch(messages: list[ImapMessage]) -> None:
            self.learner.learn_sent(messages)
            self.journal.record_copies(messages)

        for folder in self.mailbox.folders.sent:
            with skip_unreadable_folder(folder):
                self.queue.record_listing(self.mailbox.list_messages(folder))
                uids = self.queue.get_uids(folder, Task.TRAIN, Task.RECEIVE)
                self.queue.process_messages(folder, uids, learn_batch)

    def _train_next_batch(self) -> bool:
        """Learn the newest untrained mail of both folders. Return whether more remains."""
        backlogs = {
            folder: self.queue.get_uids(folder, Task.TRAIN) for folder in (INBOX, self.junk)
        }
        batch_count = math.ceil(sum(map(len, backlogs.values())) / BATCH_MESSAGES)
        if batch_count == 0:
            return False
        # Each batch has both labels in proportion, so the model is usable between batches.
        ham_batches, spam_batches = (
            self.queue.fetch_messages(folder, uids[-math.ceil(len(uids) / batch_count) :])
            for folder, uids in backlogs.items()
        )
        for hams, spams in zip_longest(ham_batches, spam_batches, fillvalue=list[ImapMessage]()):
            self.queue.apply_handler(spams + hams, self._train_on_folders)
        return batch_count > 1

    def _train_on_folders(self, messages: list[ImapMessage]) -> None:
        inbox_messages = [message for message in messages if message.folder == INBOX]
        junk_messages = [message for message in messages if message.folder != INBOX]
        examples = [
            (message.raw, "spam")
            for message in junk_messages
            if self._get_state(message) != MessageState.MOVED_BY_FILTER
            and not message.is_marked_not_junk
        ] + [
            (message.raw, "ham")
            for message in inbox_messages
            if not (message.is_deleted or message.is_marked_junk)
        ]
        # A message in both folders is ham, and a label that the model has overrides the folder's.
        unique_examples = {compute_message_digest(raw): (raw, label) for raw, label in examples}
        labels_by_raw = {
            raw: label
            for raw, label in unique_examples.values()
            if self.learner.spam_filter.label_of(raw) is None
        }
        self.learner.learn_folder_labels(list(labels_by_raw), list(labels_by_raw.values()))
        self.journal.record_copies(inbox_messages, MessageState.KEPT)
        unknown_messages = self._filter_by_state(junk_messages, None)
        self.journal.record_copies(unknown_messages, MessageState.MOVED_EXTERNALLY)
        self.journal.record_copies(junk_messages)

    def _process_junk(self) -> None:
        uids = self.queue.get_uids(self.junk, Task.RECEIVE)
        self.queue.process_messages(self.junk, uids, self._learn_junked)

    def _refresh_junk(self) -> None:
        self.queue.record_listing(self.mailbox.list_messages(self.junk))
        self._process_junk()

    def _learn_junked(self, messages: list[ImapMessage]) -> None:
        moved_by_user = self._filter_by_state(messages, MessageState.KEPT)
        unknown_messages = self._filter_by_state(messages, None)
        # Mail that was never seen elsewhere has the provider's label, unless the user overrode it.
        marked_messages = [message for message in unknown_messages if message.is_marked_not_junk]
        spams = [message for message in unknown_messages if not message.is_marked_not_junk]
        self.learner.learn_corrections(moved_by_user, "spam")
        self.learner.learn_folder_labels([spam.raw for spam in spams], ["spam"] * len(spams))
        self._learn_ham(marked_messages)
        self.journal.record_copies(moved_by_user + spams, MessageState.MOVED_EXTERNALLY)
        self.journal.record_copies(messages)

    def _learn_marked_not_junk(self) -> None:
        # Only a keyword that was added in Junk counts: an older one predates the move to Junk.
        unmarked_uids = self.journal.get_unmarked_uids(self.junk, MAX_FAILURE_COUNT)
        uids = self.mailbox.find_marked_not_junk(self.junk, unmarked_uids)
        self.queue.process_messages(self.junk, uids, self._learn_ham)

    def _learn_returned(self) -> None:
        """Learn as ham what has returned to the Inbox, once no copy of it remains in Junk."""
        delivery_keys = self.journal.get_pending_copies(INBOX, Task.RETURN)
        if not delivery_keys:
            return
        self._refresh_junk()
        uids = [
            uid
            for uid, delivery_key in delivery_keys.items()
            if not self.journal.has_delivery(self.junk, delivery_key)
        ]
        self.queue.process_messages(INBOX, uids, self._learn_ham)

    def _learn_ham(self, messages: list[ImapMessage]) -> None:
        hams = [message for message in messages if not message.is_deleted]
        self.learner.learn_corrections(hams, "ham")
        self.journal.record_copies(messages, MessageState.KEPT)

    def _learn_rescued(self) -> None:
        """Learn as ham what has left Junk for a ham folder. Runs whenever Junk has changed."""
        junk_record = self.journal.get_folder(self.junk)
        has_departures = self.journal.get_pending_copies(self.junk, Task.LOCATE)
        if junk_record is None or (
            junk_record == self._searched_junk_record and not has_departures
        ):
            return
        search = HamFolderSearch(self.mailbox, self.journal)
        # Whatever leaves Junk after this listing gets a UID above those that `search` recorded.
        self._refresh_junk()
        departures = self.journal.get_pending_copies(self.junk, Task.LOCATE)
        delivery_keys = {
            delivery_key
            for delivery_key in departures.values()
            if self.journal.get_state(delivery_key) not in (None, MessageState.KEPT)
            and not self.journal.has_delivery(self.junk, delivery_key)
        }
        for message in search.find_messages(delivery_keys):
            self.queue.apply_handler([message], self._learn_ham)
        self.journal.delete_copies(self.junk, departures)
        search.commit()
        self._searched_junk_record = junk_record

    def _process_inbox(self, has_backlog: bool) -> None:
        kept_uids = self.queue.get_uids(INBOX, Task.KEEP)
        uids = self.queue.get_uids(INBOX, Task.RECEIVE) + kept_uids
        if has_backlog and (record := self.journal.get_folder(INBOX)):
            # Mail that predates the first run is not urgent, so it waits for the trained model.
            uids = [uid for uid in uids if uid > record.initial_uid]
        self._has_moved_messages = False
        for messages in self.queue.fetch_messages(INBOX, uids):
            self._receive_messages(messages, set(kept_uids))
        if self._has_moved_messages:  # Record the new copies before the user can remove them.
            self._refresh_junk()

    def _receive_messages(self, messages: list[ImapMessage], kept_uids: set[int]) -> None:
        new_messages, kept_messages, returned_messages = [], [], []
        for message in messages:
            state = self._get_state(message)
            if state is None or self.journal.has_pending_move(message):
                new_messages.append(message)
            elif state == MessageState.KEPT:
                kept_messages.append(message)
            else:
                returned_messages.append(message)
        self.journal.record_copies(kept_messages)
        self.journal.record_copies(returned_messages, task=Task.RETURN)
        self._learn_returned()

        def filter_message(batch: list[ImapMessage]) -> None:
            (message,) = batch
            self._filter_message(message, is_possible_rescue=message.uid in kept_uids)

        for message in new_messages:
            self.queue.apply_handler([message], filter_message)

    def _filter_message(self, message: ImapMessage, is_possible_rescue: bool) -> None:
        is_copied = self.journal.has_pending_move(message) and self.journal.has_delivery(
            self.junk, message.delivery_key
        )
        if is_copied:  # Finish a move that was interrupted.
            self._move_message(message, is_copied=True)
        elif message.is_handled_by_user or not self._is_spam(message):
            self.journal.record_copies([message], MessageState.KEPT)
        elif is_possible_rescue:
            logger.info("kept UID %d in INBOX: it may have been moved from Junk", message.uid)
            self.journal.record_copies([message], MessageState.KEPT)
        else:
            self._move_message(message, is_copied=False)

    def _is_spam(self, message: ImapMessage) -> bool:
        spam_filter = self.learner.spam_filter
        verdict = classify_for_delivery(spam_filter, message.raw)
        log_verdict(message.raw, self.learner.user, verdict)
        return verdict.is_spam and spam_filter.label_of(message.raw) != "ham"

    def _move_message(self, message: ImapMessage, is_copied: bool) -> None:
        state, uid = MessageState.KEPT, message.uid
        if self.learner.dry_run:
            verb = "move" if self.mailbox.can_move else "flag"
            report = f"would {verb} UID {uid}: {read_message(message.raw).subject}"
        elif self.mailbox.can_move:
            state = MessageState.MOVED_BY_FILTER
            self.journal.record_pending_move(message)
            self.mailbox.move_to_junk(uid, is_copied)
            self._has_moved_messages = True
            report = f"moved UID {uid} to {self.junk}"
        else:
            self.mailbox.move_to_junk(uid, is_copied)
            report = f"flagged UID {uid} as junk"
        self.journal.record_copies([message], state)
        self.learner.on_progress(report)

    def _get_state(self, message: ImapMessage) -> MessageState | None:
        return self.journal.get_state(message.delivery_key)

    def _filter_by_state(
        self, messages: list[ImapMessage], state: MessageState | None
    ) -> list[ImapMessage]:
        return [message for message in messages if self._get_state(message) == state]
