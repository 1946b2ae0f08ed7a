"""`classify --move-spam`: decide which message files to move, and where."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from spamnb.classification.classifier import BatchClassifier, ClassifiedMessage
from spamnb.classification.file_move import create_target, get_target_path, move_file
from spamnb.errors import InputError
from spamnb.mail.folder_roles import FolderRole, get_folder_role
from spamnb.mail.folders import ErrorHandler, MailFolder, may_hold_folder
from spamnb.mail.maildir import MESSAGE_DIRECTORIES, get_folder_path, is_maildir_message
from spamnb.table_io.notices import format_items
from spamnb.training.folder_labels import is_mail_account
from spamnb.training.folder_listing import FolderEntry, list_folder_entries

_MAILBOX_FILE = "is an mbox or an archive: --move-spam moves only files of one message"


@dataclass
class SpamMover:
    target: str
    is_dry_run: bool
    on_error: ErrorHandler

    moved_count: int = 0
    starter_only_count: int = 0  # Spam that stays, because only the starter says so.
    skipped_counts: Counter[str] = field(default_factory=Counter)  # Files, by folder.

    def move_spam(
        self, classifier: BatchClassifier, sources: Sequence[str]
    ) -> Iterator[list[ClassifiedMessage]]:
        """Validate the request at once. The result yields every verdict as it moves the spam."""
        if classifier.kind != "spam":
            raise InputError("--move-spam needs a spam model, and this is a topic model")
        self.target = os.path.normpath(self.target)
        if os.path.basename(self.target) in MESSAGE_DIRECTORIES:
            self.target = os.path.dirname(self.target) or "."
        self._validate_target(sources)
        # Listed in full first, so that a message that has been moved is not met again.
        sources_by_path = {path: source for source in sources for path in self._list_files(source)}
        is_maildir = self._is_maildir_target(any(map(is_maildir_message, sources_by_path)))
        files = ((source, path) for path, source in sources_by_path.items())
        report_mailbox = cache(lambda path: self.on_error(InputError(f"{path} {_MAILBOX_FILE}")))

        def move_if_spam(message: ClassifiedMessage) -> ClassifiedMessage:
            if message.verdict.label != "spam":
                return message
            if message.name not in sources_by_path:
                report_mailbox(message.name.rpartition(":")[0] or message.name)
            elif message.verdict.starter_only:
                self.starter_only_count += 1
            else:
                return message._replace(moved_to=self._move_file(message.name, is_maildir))
            return message

        return (list(map(move_if_spam, batch)) for batch in classifier.classify_files(files, set()))

    def list_notices(self) -> list[str]:
        notices = []
        if self.skipped_counts:
            folders = format_items([f"{name} ({n:,})" for name, n in self.skipped_counts.items()])
            notices.append(f"Left as they are, unless named as a SOURCE: {folders}")
        if self.starter_only_count:
            notices.append(
                f"The starter model alone moves nothing, so {self.starter_only_count:,} stayed."
                " Run `spamnb train` on your own mail first."
            )
        action = "Would move" if self.is_dry_run else "Moved"
        noun = "message" if self.moved_count == 1 else "messages"
        return [*notices, f"{action} {self.moved_count:,} {noun} to {self.target}"]

    def _validate_target(self, sources: Sequence[str]) -> None:
        target, parent = self.target, os.path.dirname(self.target) or "."
        if os.path.lexists(target) and not os.path.isdir(target):
            raise InputError(
                f"{target} is a file, such as an mbox: --move-spam needs a directory or a Maildir"
            )
        if not os.path.isdir(parent):
            raise InputError(f"cannot create {target}: there is no directory {parent}")
        if not os.access(target if os.path.isdir(target) else parent, os.W_OK | os.X_OK):
            raise InputError(f"cannot write to {target}: Permission denied")
        for source in sources:
            if source == "-" or not (os.path.isdir(source) or os.path.isfile(source)):
                raise InputError(f"cannot move from {source}: it is not a directory or a file")
            if os.path.realpath(source) == os.path.realpath(target):
                raise InputError(f"{source} is both the source and the target of --move-spam")

    def _list_files(self, source: str) -> Iterator[str]:
        """Yield the files that have not been sorted yet: in an account, only the inbox's."""
        entries = list(list_folder_entries(source, self.on_error, MailFolder()))
        is_account = is_mail_account({entry.folder for entry in entries}) or _has_maildir(source)
        real_target = os.path.realpath(self.target)
        resolve_path = cache(os.path.realpath)
        for entry in entries:
            if resolve_path(get_folder_path(entry.path)) == real_target:
                continue
            if not _is_unsorted(entry.folder, is_account) and entry.path != source:
                self.skipped_counts["/".join(entry.folder.names)] += entry.message_count
            elif _is_mailbox_file(entry):
                raise InputError(f"{entry.path} {_MAILBOX_FILE}")
            else:
                yield entry.path

    def _is_maildir_target(self, is_maildir_source: bool) -> bool:
        """A new or empty target takes the layout of the source."""
        if os.path.isdir(self.target) and os.listdir(self.target):
            return _has_maildir(self.target)
        return is_maildir_source

    def _move_file(self, path: str, is_maildir: bool) -> str | None:
        new_path: str | None
        new_path = target_path = get_target_path(path, self.target, is_maildir)
        if not self.is_dry_run:
            try:
                if not self.moved_count:
                    create_target(self.target, is_maildir)
                new_path = move_file(path, target_path)
            except OSError as error:
                self.on_error(InputError(f"cannot move {path} to {self.target}: {error.strerror}"))
                return None
        self.moved_count += new_path is not None
        return new_path


def _has_maildir(directory: str) -> bool:
    return any(os.path.isdir(os.path.join(directory, name)) for name in MESSAGE_DIRECTORIES)


def _is_unsorted(folder: MailFolder, is_account: bool) -> bool:
    if folder.role not in (None, FolderRole.INBOX):
        return False
    return not (is_account and folder.names) or (
        get_folder_role(folder.names[-1]) is FolderRole.INBOX
    )


def _is_mailbox_file(entry: FolderEntry) -> bool:
    """A single message may begin with a From line too, so the file's name decides."""
    return entry.inner_folder is not None or (
        entry.is_mbox and may_hold_folder(entry.path, MailFolder())
    )
