"""`plan_sync`: compare a dataset with a model, and decide what to learn, relabel and forget."""

import os
from collections import defaultdict
from collections.abc import Callable
from functools import cache

from spamnb.features.extractor import EXTRACTOR_VERSION
from spamnb.garbage_collection import pause_garbage_collection
from spamnb.mail.files import EmptyFileError, NotMailError, VanishedFileError
from spamnb.mail.folders import ErrorHandler
from spamnb.mail.maildir import get_folder_path
from spamnb.models.classifier import StoredClassifier
from spamnb.models.examples import LabelSource
from spamnb.storage.scan_table import NO_SIGNATURE, REMOVED
from spamnb.storage.training_log import MessageRecord
from spamnb.training.dataset import LabelledDataset
from spamnb.training.message_source import MessageSource
from spamnb.training.plan import SyncOptions, SyncPlan, Update
from spamnb.training.previous_scan import PreviousScan
from spamnb.training.scan import FeatureFilter, ScannedMessage, Scanner, ScanResult
from spamnb.training.scan_state import (
    ScanState,
    SourceKey,
    encode_scan_state,
    find_changed_scans,
    is_within,
)
from spamnb.training.spool import FeatureSpool


def plan_sync(
    model: StoredClassifier,
    dataset: LabelledDataset,
    spool: FeatureSpool,
    options: SyncOptions,
    on_error: ErrorHandler,
    on_progress: Callable[[int], object] = lambda count: None,
) -> SyncPlan:
    """Read `dataset` and return the changes that it calls for. The model is not changed.

    A message is learned if it is new, if it has moved, if the user named it singly, or if its
    features are outdated. The features of such messages are left in `spool` for `apply_sync`.
    """
    planner = _Planner(model, dataset, spool, options, on_progress)
    planner.scan_labelled_sources(on_error)
    planner.scan_personal_folders()
    with pause_garbage_collection():
        planner.plan_updates()
        planner.plan_scan_state()
    return planner.plan


class _Planner:
    def __init__(
        self,
        model: StoredClassifier,
        dataset: LabelledDataset,
        spool: FeatureSpool,
        options: SyncOptions,
        on_progress: Callable[[int], object],
    ) -> None:
        self._model, self._dataset, self._spool = model, dataset, spool
        self._on_progress = on_progress
        with model.begin_read_transaction() as view:
            self._previous = PreviousScan(view.layer, dataset.scan_roots)
            self._extractor = model.create_extractor(view.settings, EXTRACTOR_VERSION)
            self._has_format_1_digests = view.has_format_1_digests
            self.plan = SyncPlan(options, sum(view.layer.totals.message_counts.values()))
        self.plan.incomplete_roots |= dataset.incomplete_roots
        self.plan.skipped_count = dataset.skipped_counts.total()
        self._messages: list[ScannedMessage] = []
        self._present_digests: set[bytes] = set()
        self._personal_messages: list[ScannedMessage] = []
        self._rescued_digests: set[bytes] = set()
        # A file with an error or a conflict is read again next time, to report that again.
        self._uncached_paths: set[str] = set()
        # A run that names one label is how a user corrects the model with a directory.
        self._is_single_label_run = set(dataset.roots.values()) in ({"ham"}, {"spam"})
        self._resolve_directory = cache(lambda path: os.fsencode(os.path.realpath(path)))

    def scan_labelled_sources(self, on_error: ErrorHandler) -> None:
        result = self._scan_sources(self._dataset.sources, self._previous.needs_features)
        self._add_messages(result.messages)
        for source, error in result.errors:
            self._uncached_paths.add(source.name)
            if source.is_error(error):
                on_error(error)
            elif isinstance(error, EmptyFileError):
                continue
            elif isinstance(error, NotMailError):
                self.plan.stray_files.append(error)
            self.plan.skipped_count += 1
            if source.is_error(error) or isinstance(error, VanishedFileError):
                self.plan.incomplete_roots.add(source.root)

    def scan_personal_folders(self) -> None:
        """Find the messages that were moved from a spam folder to a personal one: they are ham."""
        sources = self._dataset.personal_sources
        if not (sources and (departed := self._previous.find_departed_spam(self._present_digests))):
            return
        result = self._scan_sources(sources, lambda digests, _: not departed.isdisjoint(digests))
        self._personal_messages = result.messages
        rescued_messages = [
            message._replace(label="ham", signature=NO_SIGNATURE)
            for message in result.messages
            if not departed.isdisjoint(message.digests)
        ]
        self._add_messages(rescued_messages)
        self._rescued_digests = {message.digest for message in rescued_messages}
        # A skipped file counts as one, and is no longer skipped if all its messages are taken.
        skipped_paths = {m.source.name for m in result.messages if departed.isdisjoint(m.digests)}
        self.plan.skipped_count -= len({m.source.name for m in rescued_messages} - skipped_paths)

    def plan_updates(self) -> None:
        plan = self.plan
        unique_messages: dict[bytes, ScannedMessage] = {}
        for message in self._messages:
            other = unique_messages.setdefault(message.digest, message)
            if other.label != message.label:
                plan.conflicts[message.digest] = other, message
            elif message.is_correction:
                unique_messages[message.digest] = message
        conflicting_paths = [m.source.name for m in self._messages if m.digest in plan.conflicts]
        self._uncached_paths.update(conflicting_paths)
        plan.message_count = len(self._messages) - len(conflicting_paths)
        plan.skipped_count += len(plan.conflicts)
        records = self._previous.records
        if plan.model_message_count:
            with self._model.begin_read_transaction() as view:
                found = view.layer.log.find_records(self._present_digests - records.keys())
                for superseded in self._model.select_pseudo_labelled(view, found.values()):
                    plan.superseded_digests.append(found.pop(superseded.digest).digest)
                records |= found
        for digest, message in unique_messages.items():
            if digest not in plan.conflicts:
                record = next(filter(None, map(records.get, message.digests)), None)
                self._plan_update(message, record)

    def plan_scan_state(self) -> None:
        """Record what each source holds now, and find the messages that have left them."""
        plan, roots = self.plan, self._dataset.scan_roots
        state: ScanState = defaultdict(list)
        if not self._personal_messages:
            state |= self._previous.get_personal_state()
        for source, signature, label, digests, is_correction, _ in (
            self._messages + self._personal_messages
        ):
            if source.root in roots and not (is_correction or digests[0] in plan.conflicts):
                signature = NO_SIGNATURE if source.name in self._uncached_paths else signature
                state[source.root, label].append((signature, digests[0]))
        removed = self._carry_over_missing_messages(state)
        with self._model.begin_read_transaction() as view:
            if removed:
                for digest in self._previous.read_digests_of_other_sources(view.layer.scans):
                    removed.pop(digest, None)
            plan.removed_digests = list(removed)
            if not plan.options.forget_removed:  # A later run with --sync must still find them.
                for digest, key in removed.items():
                    state[key].append((REMOVED, digest))
            encoded_state = encode_scan_state(state, roots)
            plan.changed_scans = find_changed_scans(view.layer.scans, encoded_state)

    def _carry_over_missing_messages(self, state: ScanState) -> dict[bytes, SourceKey]:
        """Keep those of an unreadable source in `state`, and return those that were removed."""
        removed = {}
        for key, records in self._previous.find_missing_records(self._present_digests).items():
            root, label = key
            for signature, digest in records:
                record = self._previous.records[digest]
                if root in self.plan.incomplete_roots:
                    state[key].append((REMOVED if signature == REMOVED else NO_SIGNATURE, digest))
                elif record.label == label and not record.is_correction:
                    removed[digest] = key
        return removed

    def _scan_sources(
        self, sources: list[MessageSource], needs_features: FeatureFilter
    ) -> ScanResult:
        options = self.plan.options
        scanner = Scanner(
            None if options.is_dry_run else self._extractor,
            needs_features,
            self._previous.build_cache(needs_features),
            self._has_format_1_digests,
            self._dataset.request.is_attached,
        )
        return scanner.scan_sources(sources, self._spool, options.job_count, self._on_progress)

    def _add_messages(self, messages: list[ScannedMessage]) -> None:
        self._messages += messages
        self._present_digests.update(digest for message in messages for digest in message.digests)

    def _plan_update(self, message: ScannedMessage, record: MessageRecord | None) -> None:
        plan, label, is_correction = self.plan, message.label, message.is_correction
        if record and label != record.label and not self._has_moved(message, record):
            label = record.label
            plan.contradiction_count += 1
        else:
            has_origin = is_correction or self._is_single_label_run
            origin = self._get_origin(message) if has_origin else None
            if origin != (record.origin if record and record.label == label else None):
                plan.origins[message.digest] = origin
        if (
            record is None
            or record.label != label
            or record.extractor_version < EXTRACTOR_VERSION
            or (is_correction and not record.is_correction)
        ):
            label_source = LabelSource.CORRECTION if is_correction else LabelSource.FOLDER
            update = Update(message, label, label_source, record.label if record else None)
            plan.updates.append(update)
            plan.rescued_count += message.digest in self._rescued_digests and update.is_relabel

    def _has_moved(self, message: ScannedMessage, record: MessageRecord) -> bool:
        """Return whether the user put `message`, which has another label in the model, here."""
        if message.is_correction:
            return True
        if previous_labels := self._previous.get_labels(message.digests):
            return message.label not in previous_labels
        if record.origin is None:
            return True
        # It was corrected by name, and this is the first scan that finds it in these sources.
        if record.origin == self._get_origin(message):
            return False
        origin, roots = os.fsdecode(record.origin), self._dataset.scan_roots
        return self._is_single_label_run or any(is_within(origin, root) for root in roots)

    def _get_origin(self, message: ScannedMessage) -> bytes:
        if message.source.data is not None:
            return b""
        return self._resolve_directory(get_folder_path(message.source.name))
