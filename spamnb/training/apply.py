"""`apply_sync`: make the changes of a `SyncPlan` to a model."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from spamnb.features.extractor import EXTRACTOR_VERSION
from spamnb.garbage_collection import pause_garbage_collection
from spamnb.models.classifier import StoredClassifier
from spamnb.models.examples import MAX_BATCH_EXAMPLES, Example, LabelSource, interleave_groups
from spamnb.parallel import iterate_batches
from spamnb.results import Report
from spamnb.training.plan import SyncPlan, Update
from spamnb.training.spool import FeatureSpool

# An interrupted run loses at most this much learning, and other writers get a turn this often.
_COMMIT_INTERVAL_SECONDS = 10.0
_WRITER_HANDOFF_SECONDS = 0.12  # SQLite's waiting writers retry every 0.1 s.


class SyncResult(NamedTuple):
    learned: int
    relabelled: int
    unchanged: int
    skipped: int
    forgotten: int


def predict_result(plan: SyncPlan) -> SyncResult:
    """Return what `apply_sync` would."""
    learned_count = sum(update.previous_label is None for update in plan.updates)
    forgotten_count = len(plan.removed_digests) if plan.options.forget_removed else 0
    return _build_result(plan, Report(learned_count, plan.relabel_count), forgotten_count)


def apply_sync(
    model: StoredClassifier,
    plan: SyncPlan,
    spool: FeatureSpool,
    on_progress: Callable[[int], object] = lambda count: None,
) -> SyncResult:
    """Carry out `plan`. After an interruption, a new plan for the same sources finishes the job."""
    removed_digests = plan.removed_digests if plan.options.forget_removed else []
    batches = _iterate_example_batches(plan.updates, spool)
    report, forgotten_count, is_first_transaction = Report(), 0, True
    has_work = bool(plan.updates or plan.origins or plan.changed_scans or removed_digests)
    while has_work:
        deadline = time.monotonic() + _COMMIT_INTERVAL_SECONDS
        with (
            pause_garbage_collection(),
            model.begin_write_transaction(should_refresh=False) as view,
        ):
            if is_first_transaction:
                records = view.layer.log.find_records(removed_digests)
                forgotten_count, is_first_transaction = len(records), False
                records |= view.layer.log.find_records(plan.superseded_digests)
                model.remove_records(view, list(records.values()))
            for label_source, examples in batches:
                report += model.learn_examples(view, examples, label_source, EXTRACTOR_VERSION)
                on_progress(len(examples))
                if time.monotonic() > deadline:
                    break
            else:
                view.layer.log.set_origins(plan.origins)
                for root, records_by_label in plan.changed_scans.items():
                    view.layer.scans.write_records(root, records_by_label)
                model.refresh_model(view)  # Only now, as each refit would supersede the last.
                has_work = False
        if has_work:
            time.sleep(_WRITER_HANDOFF_SECONDS)
    if forgotten_count:
        model.store.erase_deleted_rows()
    return _build_result(plan, report, forgotten_count)


def _build_result(plan: SyncPlan, report: Report, forgotten_count: int) -> SyncResult:
    unchanged_count = plan.message_count - report.learned - report.relabelled
    return SyncResult(
        report.learned, report.relabelled, unchanged_count, plan.skipped_count, forgotten_count
    )


def _iterate_example_batches(
    updates: list[Update], spool: FeatureSpool
) -> Iterator[tuple[LabelSource, list[Example]]]:
    for label_source in (LabelSource.FOLDER, LabelSource.CORRECTION):
        # Digest order is a shuffle that does not depend on how the folders are arranged.
        selected = sorted(
            (update for update in updates if update.label_source is label_source),
            key=lambda update: update.message.digest,
        )
        ordered = (selected[i] for i in interleave_groups([update.label for update in selected]))
        examples = (
            Example(message.digests, label, spool.read_features(offset))
            for message, label, *_ in ordered
            if (offset := message.feature_offset) is not None
        )
        for batch in iterate_batches(
            examples, MAX_BATCH_EXAMPLES, lambda e: 2 * len(e.features.keys)
        ):
            yield label_source, batch
