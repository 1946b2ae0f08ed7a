"""The sentences that `train` prints about a plan, beside its counts."""

import shlex
from collections import Counter
from collections.abc import Iterator

from spamnb.models.classifier import StoredClassifier
from spamnb.training.dataset import MAX_LISTED_NAMES, DatasetRequest
from spamnb.training.plan import SyncPlan


def describe_plan(plan: SyncPlan) -> Iterator[str]:
    """Yield what the plan leaves out or leaves alone, so that nothing does so silently."""
    yield from _limit_lines([f"Skipped {error.path}: {error.reason}" for error in plan.stray_files])
    yield from _limit_lines(
        [
            f"Skipped a message under both labels: it is {first.label} in {first.source.name}"
            f" but {second.label} in {second.source.name}"
            for first, second in plan.conflicts.values()
        ]
    )
    if count := plan.rescued_count:
        yield f"Relabelled as ham: {_format_count(count)} moved from spam to a personal folder."
    if count := plan.contradiction_count:
        yield (
            f"Corrections contradict the folders of {_format_count(count)}, and prevail until"
            " the message moves. Name one with --ham or --spam to change its label."
        )
    if plan.options.forget_removed:
        for root in sorted(plan.incomplete_roots):
            yield f"--sync forgets nothing from {root}, which could not be read in full."
    elif count := len(plan.removed_digests):
        yield (
            f"Still in the model, but no longer in these sources: {_format_count(count)}."
            " --sync forgets them."
        )


def describe_dry_run(plan: SyncPlan) -> Iterator[str]:
    new_labels = Counter(update.label for update in plan.updates if update.previous_label is None)
    yield from _limit_lines(
        [
            f"Would learn {_format_count(count)} as {label}"
            for label, count in sorted(new_labels.items())
        ]
    )
    yield from _limit_lines(
        [
            f"Would relabel {update.previous_label} as {update.label}: {update.message.source.name}"
            for update in plan.updates
            if update.is_relabel
        ]
    )
    if plan.needs_confirmation:
        yield f"{describe_mass_relabel(plan)} That needs --force."
    yield "This was a dry run: nothing was changed."


def describe_mass_relabel(plan: SyncPlan) -> str:
    return (
        f"This run would relabel {plan.relabel_count:,} of the model's"
        f" {plan.model_message_count:,} messages."
    )


def describe_label_errors(model: StoredClassifier, request: DatasetRequest) -> Iterator[str]:
    """Yield a notice if the model suspects that some of its folder labels are wrong."""
    with model.begin_read_transaction() as view:
        count = sum(message.is_suspect for message in view.layer.log.read_retained())
    if count:
        has_both_labels = request.labelled_set or (request.ham_sources and request.spam_sources)
        arguments = shlex.join(request.list_arguments()) if has_both_labels else "SET"
        yield (
            f"Probably mislabelled: {_format_count(count)}."
            f" To list them: spamnb mislabelled {arguments}"
        )


def _format_count(count: int) -> str:
    return "1 message" if count == 1 else f"{count:,} messages"


def _limit_lines(lines: list[str]) -> list[str]:
    omitted_count = len(lines) - MAX_LISTED_NAMES
    return lines[:MAX_LISTED_NAMES] + [f"... and {omitted_count:,} more"] * (omitted_count > 0)
