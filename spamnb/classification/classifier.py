"""`BatchClassifier`: classify sources of any size, in input order, on several processes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from spamnb.errors import InputError
from spamnb.mail.envelope import strip_envelope
from spamnb.mail.files import read_messages
from spamnb.mail.folders import MESSAGE_SUFFIXES, ErrorHandler, find_mail_files, may_hold_folder
from spamnb.mail.headers import decode_header, split_message
from spamnb.mail.limits import MAX_FIELD_BYTES
from spamnb.mail.sources import is_stray_file, read_source
from spamnb.models.classifier import StoredClassifier
from spamnb.parallel import (
    MAX_WORKER_FILE_BYTES,
    iterate_mail_batches,
    map_in_parallel,
)
from spamnb.results import UNSURE, Verdict
from spamnb.training.models import open_model
lazy from spamnb.table_io.table import TABLE_SUFFIXES

_SIZE_SAMPLING_INTERVAL = 8


class ClassifyOptions(NamedTuple):
    location: str | None = None  # None for the default model.
    user: str | None = None
    job_count: int | None = None  # None for one process per core.
    min_probability: float | None = None  # Below it, a topic model's verdict is "unsure".
    top_count: int | None = None  # How many of a topic model's `probabilities` to keep.
    include_senders: bool = False


class ClassifiedMessage(NamedTuple):
    name: str
    verdict: Verdict
    sender: str = ""
    moved_to: str | None = None


# Plain tuples cross between processes, because pickling a NamedTuple is several times as slow.
# The source, the name, the size, and the message; or None for a file that the worker reads.
type _Task = tuple[str, str, int, bytes | None]


class _BatchResult(NamedTuple):
    rows: list[tuple[str, tuple[Any, ...], str]]  # The name, the verdict's fields and the sender.
    errors: list[InputError]
    nonempty_sources: set[str]


class BatchClassifier:
    """Each method yields lists of verdicts. Errors go to `on_error`, and the work continues."""

    def __init__(self, options: ClassifyOptions, on_error: ErrorHandler) -> None:
        self._options, self._on_error = options, on_error
        self._model: StoredClassifier | None = None  # Opened by each process that classifies.
        with open_model(options.location, options.user) as model:
            self.kind, self.labels = model.kind, list(model.messages)
        if self.kind == "spam":
            self.labels = ["ham", "spam"]
            if options.min_probability is not None or options.top_count is not None:
                raise InputError("--top and --min-probability need a topic model, not a spam model")

    def validate_labels(self, labels: Iterable[str]) -> None:
        """Raise an InputError if one of `labels` is not a possible verdict."""
        possible_labels = [*self.labels, UNSURE]
        for label in labels:
            if label not in possible_labels:
                names = ", ".join(possible_labels[:30])
                raise InputError(f"the model has no label {label!r}; its labels are {names}")

    def classify_sources(self, sources: Sequence[str]) -> Iterator[list[ClassifiedMessage]]:
        """Classify each SOURCE: a file, an mbox, an archive, a directory, or standard input."""
        for source in sources:
            validate_mail_source(source)
        reported_sources: set[str] = set()

        def list_files(source: str) -> Iterator[tuple[str, str]]:
            def report_error(error: InputError) -> None:
                reported_sources.add(source)
                self._on_error(error)

            return ((source, path) for path, _ in find_mail_files(source, report_error))

        files = (file for source in sources for file in list_files(source))
        yield from self.classify_files(files, reported_sources)
        for source in sources:
            if source not in reported_sources:
                self._on_error(InputError(f"no mail in {source}"))

    def classify_files(
        self, files: Iterable[tuple[str, str]], reported_sources: set[str]
    ) -> Iterator[list[ClassifiedMessage]]:
        """Classify (source, path) pairs. Record each source that gives a message or an error."""

        def iterate_tasks() -> Iterator[_Task]:
            byte_count, is_small = 0, False
            for index, (source, path) in enumerate(files):
                # The size of a file of one message only balances the batches, so a sample will do.
                is_message = path != source and not may_hold_folder(path)
                if not (is_message and is_small and index % _SIZE_SAMPLING_INTERVAL):
                    byte_count = _get_file_size(path)
                    is_small = 0 < byte_count <= MAX_WORKER_FILE_BYTES
                if is_small:
                    yield source, path, byte_count, None
                    continue
                result = _BatchResult([], [], reported_sources)
                for name, raw in _read_file(source, path, result):
                    yield source, name, len(raw), raw
                for error in result.errors:
                    self._on_error(error)

        return self._run_tasks(iterate_tasks(), reported_sources)

    def classify_messages(
        self, messages: Iterable[tuple[str, bytes]]
    ) -> Iterator[list[ClassifiedMessage]]:
        """Classify (name, raw message) pairs."""
        return self._run_tasks((("", name, len(raw), raw) for name, raw in messages), set())

    def _run_tasks(
        self, tasks: Iterable[_Task], reported_sources: set[str]
    ) -> Iterator[list[ClassifiedMessage]]:
        batches = iterate_mail_batches(tasks, itemgetter(2))
        try:
            for result in map_in_parallel(self._run_batch, batches, self._options.job_count):
                reported_sources |= result.nonempty_sources
                for error in result.errors:
                    self._on_error(error)
                if result.rows:
                    yield [
                        ClassifiedMessage(name, Verdict._make(fields), sender)
                        for name, fields, sender in result.rows
                    ]
        finally:
            if self._model is not None:
                self._model.close()
                self._model = None

    def _run_batch(self, tasks: list[_Task]) -> _BatchResult:
        options, result = self._options, _BatchResult([], [], set())
        model = self._model = self._model or open_model(options.location, options.user)
        messages = (
            message
            for source, name, _, raw in tasks
            for message in (_read_file(source, name, result) if raw is None else [(name, raw)])
        )
        # A small file may be compressed, or hold many messages, so they are batched again.
        for batch in iterate_mail_batches(messages, lambda pair: len(pair[1])):
            verdicts = model.classify_many([raw for _, raw in batch])
            result.rows.extend(
                (
                    name,
                    tuple(apply_limits(verdict, options)),
                    read_sender(raw) if options.include_senders else "",
                )
                for (name, raw), verdict in zip(batch, verdicts, strict=True)
            )
        return result


def apply_limits(verdict: Verdict, options: ClassifyOptions) -> Verdict:
    if options.min_probability is not None and verdict.probability < options.min_probability:
        verdict = verdict._replace(label=UNSURE)
    if options.top_count is not None and verdict.probabilities is not None:
        top_items = islice(verdict.probabilities.items(), options.top_count)
        verdict = verdict._replace(probabilities=dict(top_items))
    return verdict


def read_sender(raw: bytes) -> str:
    """Return the decoded From field of a message."""
    headers, _, _ = split_message(strip_envelope(raw))
    return decode_header(headers.get(b"from", b"")[:MAX_FIELD_BYTES])


def validate_mail_source(source: str) -> None:
    """Refuse a table, which would otherwise get one verdict as if it were a single text."""
    name = source.lower()
    may_be_table = os.path.isfile(source) and not name.endswith(MESSAGE_SUFFIXES)
    if may_be_table and name.endswith(TABLE_SUFFIXES):
        raise InputError(f"{source} is a table: name its column of texts with --text COLUMN")


def _get_file_size(path: str) -> int:
    """Return 0 for what only this process may read, such as standard input or a pipe."""
    try:
        return 0 if path == "-" else os.stat(path).st_size
    except OSError, ValueError:
        return 0


def _read_file(source: str, path: str, result: _BatchResult) -> Iterator[tuple[str, bytes]]:
    """Yield the name and bytes of each message at `path`, and add any errors to `result`."""

    def report_error(error: InputError) -> None:
        if not is_stray_file(error, source):
            result.nonempty_sources.add(source)
            result.errors.append(error)

    read = read_source if path == source else read_messages
    for name, raw, *_ in read(path, report_error):
        result.nonempty_sources.add(source)
        yield name, raw
