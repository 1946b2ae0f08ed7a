"""`run_training`: the `train` command's workflow, from its sources to its summary."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spamnb.errors import InputError
from spamnb.mail.folders import ErrorHandler
from spamnb.mail.plain_text import PlainText
from spamnb.mail.sources import read_source
from spamnb.models.classifier import StoredClassifier
from spamnb.spam.filter import SpamFilter
from spamnb.storage.location import resolve_location
from spamnb.training import notices
from spamnb.training.apply import SyncResult, apply_sync, predict_result
from spamnb.training.dataset import DatasetRequest, LabelledDataset, load_dataset
from spamnb.training.labelled_texts import read_text_table
from spamnb.training.models import create_model, open_model, read_model_kind
from spamnb.training.plan import SyncOptions, SyncPlan
from spamnb.training.planner import plan_sync
from spamnb.training.sent import sync_sent_mail
from spamnb.training.spool import FeatureSpool
lazy from spamnb.table_io.table import TABLE_SUFFIXES
lazy from spamnb.topics.model import TopicModel

_MAX_SPOOL_MEMORY_BYTES = 150 * 2**20  # The features of about 30,000 mails.


@dataclass
class TrainingRequest:
    dataset: DatasetRequest
    sync_options: SyncOptions
    location: str | None = None  # None for the default model
    user: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # of a new model
    unlabelled_sources: Sequence[str] = ()


class Console(NamedTuple):
    """How a run talks to the user."""

    on_error: ErrorHandler
    on_notice: Callable[[str], object]
    confirm: Callable[[str], bool]  # given a description of a change that needs consent
    # Given a title and a total, yields a function that advances a progress bar.
    show_progress: Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]


def run_training(request: TrainingRequest, console: Console) -> SyncResult:
    """Bring the model in line with the sources, or with `is_dry_run` say what that would do."""
    dataset = _load_dataset(request, console.on_error)
    for notice in dataset.list_notices():
        console.on_notice(notice)
    unlabelled_messages = _read_unlabelled_messages(request, dataset, console)
    with (
        _open_model(request, dataset, console) as model,
        closing(FeatureSpool(model.path and model.path.parent, _MAX_SPOOL_MEMORY_BYTES)) as spool,
    ):
        user_suffix = "" if request.user is None else f", user {request.user}"
        console.on_notice(f"Model: {model.store.location}{user_suffix}")
        with console.show_progress("Reading", None) as advance:
            plan = plan_sync(model, dataset, spool, request.sync_options, console.on_error, advance)
        for notice in notices.describe_plan(plan):
            console.on_notice(notice)
        if request.sync_options.is_dry_run:
            for notice in notices.describe_dry_run(plan):
                console.on_notice(notice)
            return predict_result(plan)
        _require_consent(plan, console)
        with console.show_progress("Learning", len(plan.updates)) as advance:
            result = apply_sync(model, plan, spool, advance)
        if isinstance(model, SpamFilter):
            if dataset.sent_sources:
                count = sync_sent_mail(model, dataset.sent_sources, console.on_error)
                console.on_notice(f"Recorded the recipients of {count:,} new sent messages.")
            if plan.updates:
                for notice in notices.describe_label_errors(model, request.dataset):
                    console.on_notice(notice)
        elif unlabelled_messages and isinstance(model, TopicModel):
            count, total = model.learn_unlabelled(unlabelled_messages), len(unlabelled_messages)
            console.on_notice(f"Self-training labelled {count:,} of {total:,} unlabelled texts.")
    return result


def _read_unlabelled_messages(
    request: TrainingRequest, dataset: LabelledDataset, console: Console
) -> list[bytes]:
    if request.unlabelled_sources and dataset.kind != "topics":
        raise InputError("--unlabelled needs a topic model: one whose labels are not ham and spam")
    options = request.dataset.table_options._replace(target=None)
    if request.dataset.labelled_set:  # --sheet then selects a sheet of that set.
        options = options._replace(sheet=None)
    messages: list[bytes] = []
    for source in request.unlabelled_sources:
        if not os.path.isdir(source) and (text_table := read_text_table(source, options)):
            messages += map(PlainText.from_text, filter(str.strip, text_table.texts))
            for notice in text_table.table.notices:
                console.on_notice(notice)
        elif source.lower().endswith(TABLE_SUFFIXES):
            raise InputError(f"--unlabelled {source} is a table, so it needs --text COLUMN")
        else:
            messages += (raw for _, raw in read_source(source, console.on_error))
    return messages


def _load_dataset(request: TrainingRequest, on_error: ErrorHandler) -> LabelledDataset:
    kind, known_labels = read_model_kind(request.location), list[str]()
    if kind == "topics":
        with open_model(resolve_location(request.location)) as model:
            known_labels = list(model.messages)
    model_path = os.path.realpath(resolve_location(request.location))
    return load_dataset(request.dataset, on_error, kind, known_labels, [model_path])


def _open_model(
    request: TrainingRequest, dataset: LabelledDataset, console: Console
) -> StoredClassifier:
    kind, settings = dataset.kind or "spam", dict(request.settings)
    if request.location is None and kind != "spam":
        raise InputError("these labels are not ham and spam, so name a model file with --model")
    if request.location is None and dataset.is_table:
        raise InputError("a table needs --model PATH, so that it stays out of your mail model")
    if kind == "spam" and "class_weight" in settings:
        raise InputError("--balanced applies to a topic model; a spam model is always balanced")
    if kind != "spam":
        settings.pop("starter", None)
    model = create_model(request.location, kind, request.user, **settings)
    stored_settings = model.settings
    for name, value in settings.items():
        if name == "starter" and stored_settings.starter:
            console.on_notice("--no-starter applies only to a new model, and this one exists.")
        elif getattr(stored_settings, name) != value:
            model.close()
            location = model.store.location
            raise InputError(f"{location} exists, and its {name} setting cannot be changed")
    return model


def _require_consent(plan: SyncPlan, console: Console) -> None:
    if plan.needs_confirmation and not console.confirm(notices.describe_mass_relabel(plan)):
        raise InputError(
            f"nothing was changed. {notices.describe_mass_relabel(plan)} Check that --ham and"
            " --spam are not swapped; --dry-run lists the changes, and --force makes them"
        )
