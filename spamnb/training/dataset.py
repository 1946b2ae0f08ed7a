"""`LabelledDataset`: the labelled messages in the sources that a command was given."""

import os
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.mail.files import detect_file_format
from spamnb.mail.folder_roles import FolderRole, get_folder_role
from spamnb.mail.folders import ErrorHandler, MailFolder, UnreadableError, split_folder_name
from spamnb.mail.plain_text import encode_rows
from spamnb.mail.sources import read_source
from spamnb.table_io.notices import format_items
from spamnb.training import folder_labels
from spamnb.training.folder_labels import SENT
from spamnb.training.folder_listing import FolderEntry, get_maildir_folder, list_folder_entries
from spamnb.training.labelled_texts import (
    TABLE_HINT,
    TableOptions,
    read_index,
    read_text_table,
)
from spamnb.training.message_source import STANDARD_INPUT, LabelledMessage, MessageSource
lazy from spamnb.table_io.texts import TextTable

MAX_LISTED_NAMES = 20
# Not a label of any model: the mail in personal folders, which is learned only if it was spam.
PERSONAL = "(personal)"

_NO_LABEL = "(no label)"


class DatasetRequest(NamedTuple):
    """The sources that a command was given, and how to read them."""

    labelled_set: str | None = None
    ham_sources: Sequence[str] = ()
    spam_sources: Sequence[str] = ()
    sent_sources: Sequence[str] = ()
    table_options: TableOptions = TableOptions()
    use_personal_folders: bool = False  # Personal folders are the labels of a topic model.
    use_sent_folders: bool = False  # A set's Sent folders are sent mail, and are not skipped.
    is_attached: bool = False  # Each message is a report; those attached to it replace it.

    def list_arguments(self) -> list[str]:
        """Return the command-line arguments that select the same labelled messages."""
        table_options = self.table_options
        arguments = [self.labelled_set] if self.labelled_set else []
        for option, values in (
            ("--ham", self.ham_sources),
            ("--spam", self.spam_sources),
            ("--text", table_options.text_columns),
            ("--target", filter(None, [table_options.target])),
            ("--sheet", filter(None, [table_options.sheet])),
        ):
            for value in values:
                arguments += option, value
        return arguments + ["--no-header"] * (not table_options.has_header)


def load_dataset(
    request: DatasetRequest,
    on_error: ErrorHandler,
    kind: str | None = None,
    known_labels: Collection[str] = (),
    excluded_paths: Iterable[str] = (),
) -> LabelledDataset:
    """List and label the files of `request`. `kind` and `known_labels` are an existing model's."""
    named_sources = [
        *((source, "ham") for source in request.ham_sources),
        *((source, "spam") for source in request.spam_sources),
        *((source, SENT) for source in request.sent_sources),
    ]
    if named_sources and request.use_personal_folders:
        raise InputError("--topics cannot be combined with --ham, --spam or --sent")
    if named_sources and request.labelled_set is None and request.table_options != TableOptions():
        raise InputError("give a table as the LABELLED SET, not after --ham or --spam")
    reserved_paths = [*excluded_paths, *(os.path.realpath(source) for source, _ in named_sources)]
    dataset = LabelledDataset(
        request, "spam" if named_sources else kind, known_labels, reserved_paths
    )
    if request.labelled_set is not None:
        dataset.add_set(request.labelled_set, on_error)
    for source, label in named_sources:
        dataset.add_named(source, label, on_error)
    return dataset


@dataclass
class LabelledDataset:
    """The sources to learn or to test on, in order, and how their labels were assigned."""

    request: DatasetRequest
    kind: str | None = None  # "spam" or "topics"; if None, the first labels added decide
    known_labels: Collection[str] = ()  # A table's labels take these spellings.
    # Real paths that an enclosing source leaves out: the model, and sources with their own label.
    reserved_paths: Collection[str] = ()

    sources: list[MessageSource] = field(default_factory=list)
    sent_sources: list[MessageSource] = field(default_factory=list)
    personal_sources: list[MessageSource] = field(default_factory=list)
    # The real path of each source, and its label if the user named one.
    roots: dict[str, str | None] = field(default_factory=dict)
    # The roots whose contents the model records: not a pipe, nor a message named singly.
    scan_roots: set[str] = field(default_factory=set)
    incomplete_roots: set[str] = field(default_factory=set)  # those with a listing error
    labels_by_folder: dict[str, str] = field(default_factory=dict)
    skipped_counts: Counter[str] = field(default_factory=Counter)  # files or rows, by folder
    is_ordered: bool = False  # An index or a table gives the order in which its messages came.
    is_table: bool = False
    _advice: list[str] = field(default_factory=list)

    @property
    def labels(self) -> set[str]:
        named_labels = filter(None, self.roots.values())
        return {*self.labels_by_folder.values(), *named_labels} - {SENT}

    def add_named(self, source: str, label: str, on_error: ErrorHandler) -> None:
        """Add a SOURCE under one `label`, except subfolders that plainly hold something else."""
        self.kind = self.kind or "spam"
        root = os.path.realpath(source)
        if label != SENT:
            self.roots[root] = label
        on_error = self._track_errors(root, on_error)
        if source == STANDARD_INPUT or not (os.path.isdir(source) or os.path.isfile(source)):
            (self.sent_sources if label == SENT else self.sources).extend(
                MessageSource(STANDARD_INPUT, label, name, raw, is_named=name == source)
                for name, raw in read_source(source, on_error)
            )
            return
        entries = list(list_folder_entries(source, on_error, MailFolder()))
        is_message_file = os.path.isfile(source) and entries == [FolderEntry(source, MailFolder())]
        if label != SENT and not is_message_file:
            self.scan_roots.add(root)
        folders = dict.fromkeys(entry.folder for entry in entries)
        accepted = {f for f in folders if folder_labels.accepts_named_label(f, label)}
        if label == SENT and any(folder.role is FolderRole.SENT for folder in folders):
            accepted = {folder for folder in folders if folder.role is FolderRole.SENT}
        if label == "spam" and not accepted:  # a spam trap's account, or an export of missed spam
            accepted = {
                folder
                for folder in folders
                if folder.account_depth is not None and folder.role is FolderRole.INBOX
            }
        if label != SENT and os.path.isfile(source) and entries[0].inner_folder is None:
            self.sources.append(MessageSource(root, label, source, is_named=True))
        else:
            self._add_entries(source, entries, dict.fromkeys(accepted, label))
        if not accepted:
            on_error(InputError(f"no mail in {source}" + f" that can be {label}" * bool(folders)))
        own_folder = MailFolder(split_folder_name(os.path.basename(root)))
        if (label, folder_labels.get_spam_model_label(own_folder)) == ("ham", "spam"):
            self._advice.append(f"Check the options: --ham {source} names a junk folder.")

    def add_set(self, source: str, on_error: ErrorHandler) -> None:
        """Add a directory or archive of labelled folders, a TREC index, or labelled texts."""
        options = self.request.table_options
        if not os.path.exists(source):
            raise InputError(f"cannot read {source}: No such file or directory")
        if bool(options.text_columns) != (options.target is not None):
            raise InputError(
                "a table of labelled texts needs both --text COLUMN and --target COLUMN"
            )
        root = os.path.realpath(source)
        self.roots[root] = None
        index_path = next(filter(Path.is_file, (Path(source, "full/index"), Path(source))), None)
        if text_table := read_text_table(source, options, self.known_labels):
            # Each sheet is a source of its own, or --sync on one would forget the others.
            root += "" if options.sheet is None else f"#{options.sheet}"
            self._add_table(source, root, text_table)
        elif index_path and not detect_file_format(str(index_path)).has_folders:
            self._add_index(source, read_index(index_path))
        else:
            self._add_folders(source, self._track_errors(root, on_error))
        self.scan_roots.add(root)

    def read_messages(self, on_error: ErrorHandler) -> Iterator[LabelledMessage]:
        """Yield every labelled message, in order. Stray files are not reported."""
        for source in self.sources:
            errors: list[InputError] = []
            yield from source.read(errors.append, self.request.is_attached)
            for error in filter(source.is_error, errors):
                on_error(error)

    def list_notices(self) -> list[str]:
        """Return sentences that say what was taken as what, and what was left out."""
        notices = []
        if self.kind == "topics":
            notices += [f"Labels: {_format_names(sorted(self.labels))}"] * bool(self.labels)
        else:
            for label in sorted(set(self.labels_by_folder.values())):
                names = [
                    name for name in self.labels_by_folder if self.labels_by_folder[name] == label
                ]
                notices.append(f"Taken as {label.strip('()')}: {_format_names(names)}")
        if self.skipped_counts:
            counts = [f"{name} ({count})" for name, count in self.skipped_counts.items()]
            notices.append(f"Skipped: {_format_names(counts)}")
        return notices + self._advice

    def _add_folders(self, source: str, on_error: ErrorHandler) -> None:
        entries = list(list_folder_entries(source, on_error, get_maildir_folder(source)))
        folders = dict.fromkeys(entry.folder for entry in entries)
        # A topic model that has no Inbox label was trained on personal folders, so it stays so.
        has_personal_labels = self.request.use_personal_folders or (
            self.kind == "topics"
            and folder_labels.is_mail_account(folders)
            and bool(self.known_labels)
            and FolderRole.INBOX not in map(get_folder_role, self.known_labels)
        )
        if has_personal_labels:
            self.kind = "topics"
        self.kind = self.kind or folder_labels.infer_kind_from_folders(folders)
        labels = {}
        for folder in folders:
            if has_personal_labels:
                label = folder_labels.get_personal_label(folder)
            else:
                label = self._get_label(folder)
            if label:
                labels[folder] = label
                self.labels_by_folder[self._get_display_name(folder, label)] = label
        skipped_entries = self._add_entries(source, entries, labels)
        if self.kind == "spam":
            self._add_personal_entries(source, skipped_entries)
        if not labels and (skipped_entries or not entries):
            self._raise_no_labels(source, entries)

    def _add_entries(
        self, source: str, entries: list[FolderEntry], labels: Mapping[MailFolder, str]
    ) -> list[FolderEntry]:
        """Add the entries whose folder is in `labels`. Count and return the others."""
        root = os.path.realpath(source)
        # Paths are compared as text, which spares a system call for each file.
        reserved = tuple(
            os.path.join(source, os.path.relpath(path, root), "")
            for path in self.reserved_paths
            if path.startswith(os.path.join(root, ""))
        )
        if reserved:
            entries = [entry for entry in entries if not f"{entry.path}/".startswith(reserved)]
        sent_labels = {folder: label for folder, label in labels.items() if label == SENT}
        model_labels = {folder: label for folder, label in labels.items() if label != SENT}
        self.sources += _build_sources(root, entries, model_labels)
        self.sent_sources += _build_sources(root, entries, sent_labels)
        skipped_entries = [entry for entry in entries if entry.folder not in labels]
        for entry in skipped_entries:
            self.skipped_counts[self._get_display_name(entry.folder)] += entry.message_count
        ambiguous_names = {
            "/".join(folder.names)
            for folder in {entry.folder for entry in skipped_entries}
            if folder.role is FolderRole.AMBIGUOUS
        }
        if ambiguous_names and self.kind == "spam":
            self._advice.append(
                f"The label of {_format_names(sorted(ambiguous_names))} is ambiguous, so nothing"
                " is learned from there. Name such a folder with --spam or --ham to learn it."
            )
        return skipped_entries

    def _add_personal_entries(self, source: str, skipped_entries: list[FolderEntry]) -> None:
        entries = [e for e in skipped_entries if e.folder.names and e.folder.role is None]
        labels = {entry.folder: PERSONAL for entry in entries}
        self.personal_sources += _build_sources(os.path.realpath(source), entries, labels)
        paths = dict.fromkeys(filter(None, (entry.folder_path for entry in entries)))
        outermost_paths = [path for path in paths if os.path.dirname(path) not in paths]
        if outermost_paths:
            options = " ".join(f"--ham {shlex.quote(path)}" for path in outermost_paths)
            self._advice.append(
                f"To learn personal folders as ham: spamnb train {shlex.quote(source)} {options}"
            )

    def _add_table(self, source: str, root: str, text_table: TextTable) -> None:
        table, texts, cells = text_table
        self.is_table = True
        names = [cell if text.strip() else None for text, cell in zip(texts, cells, strict=True)]
        labels = self._map_labels(names)
        indices = [index for index, name in enumerate(names) if name in labels]
        row_labels = [labels[names[index] or ""] for index in indices]
        rows = encode_rows([texts[index] for index in indices], row_labels)
        self.sources += [
            MessageSource(root, label, f"{source}:{index + 1}", row)
            for index, label, row in zip(indices, row_labels, rows, strict=True)
        ]
        self.skipped_counts.update(name or _NO_LABEL for name in names if name not in labels)
        self._advice += table.notices
        if not labels:
            expected = "the label ham or spam" if self.kind == "spam" and any(cells) else "a label"
            raise InputError(f"{source}: no row has both a text and {expected}")

    def _add_index(self, source: str, entries: list[tuple[str, str]]) -> None:
        labels = self._map_labels(name for name, _ in entries)
        root = os.path.realpath(source)
        for name, path in entries:
            if name in labels:
                self.sources.append(MessageSource(root, labels[name], path))
            else:
                self.skipped_counts[name] += 1
        if not labels:
            raise InputError(f"{source}: no line has the label ham or spam")

    def _map_labels(self, names: Iterable[str | None]) -> dict[str, str]:
        """Return the model's label for each of the `names` in a table or an index that has one."""
        self.is_ordered = True
        distinct_names = list(filter(None, dict.fromkeys(names)))
        self.kind = self.kind or folder_labels.infer_kind_from_labels(distinct_names)
        labels = {name: self._get_label(MailFolder((name,))) for name in distinct_names}
        model_labels = {name: label for name, label in labels.items() if label and label != SENT}
        self.labels_by_folder |= model_labels
        return model_labels

    def _get_label(self, folder: MailFolder) -> str | None:
        if self.kind == "topics":
            return folder.names[0] if folder.names else None
        label = folder_labels.get_spam_model_label(folder)
        return None if label == SENT and not self.request.use_sent_folders else label

    def _get_display_name(self, folder: MailFolder, label: str | None = None) -> str:
        if self.kind == "topics" and label:
            return label
        # Down to the name that decides the role, and at least two levels of the account.
        roles = list(map(get_folder_role, folder.names))
        depth = roles.index(folder.role) + 1 if folder.role else 0
        return "/".join(folder.names[: max(depth, (folder.account_depth or 0) + 2)]) or _NO_LABEL

    def _track_errors(self, root: str, on_error: ErrorHandler) -> ErrorHandler:
        def report_error(error: InputError) -> None:
            self.incomplete_roots.add(root)
            on_error(error)

        return report_error

    def _raise_no_labels(self, source: str, entries: list[FolderEntry]) -> None:
        if os.path.isfile(source) and all(entry.inner_folder is None for entry in entries):
            errors: list[InputError] = []  # The archive is unreadable, or is a workbook.
            next(read_source(source, errors.append), None)
            hint = "" if isinstance(errors[0], UnreadableError) else f". {TABLE_HINT}"
            raise InputError(f"{errors[0]}{hint}")
        expected = "ham and spam" if self.kind == "spam" else "after the labels"
        raise InputError(
            " ".join(
                [
                    f"no labelled mail in {source}: name its sub-folders {expected},"
                    " or give it after a --ham or --spam of its own.",
                    *self._advice,
                ]
            )
        )


def _build_sources(
    root: str, entries: list[FolderEntry], labels: Mapping[MailFolder, str]
) -> list[MessageSource]:
    """Return one source for each file that has an entry with a label."""
    sources = []
    selected_entries = (entry for entry in entries if entry.folder in labels) if labels else ()
    for path, group in groupby(selected_entries, lambda entry: entry.path):
        labels_by_inner_folder = {}
        for entry in group:
            if entry.inner_folder is None:
                sources.append(MessageSource(root, labels[entry.folder], path))
            else:
                labels_by_inner_folder[entry.inner_folder] = labels[entry.folder]
        if labels_by_inner_folder:
            sources.append(MessageSource(root, frozendict(labels_by_inner_folder), path))
    return sources


def _format_names(names: list[str]) -> str:
    return format_items(names, MAX_LISTED_NAMES)
