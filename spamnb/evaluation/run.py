"""The `evaluate` command's workflow for a new model: cross-validation, a test set, or online."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from spamnb.errors import InputError
from spamnb.evaluation import ordering, report
from spamnb.evaluation.folds import DEFAULT_FOLD_COUNT
from spamnb.evaluation.learner import Experiment, ModelConfig
from spamnb.evaluation.loop import Schedule, iterate_steps
from spamnb.evaluation.metrics import Metrics
from spamnb.evaluation.result import Evaluation
from spamnb.evaluation.samples import Sample, read_samples, remove_duplicates
from spamnb.evaluation.tuning import list_alphas, tune_alpha
from spamnb.table_io.writing import write_table
from spamnb.training.dataset import DatasetRequest, LabelledDataset, load_dataset
from spamnb.training.run import Console
from spamnb.training.spool import FeatureSpool
lazy from spamnb.evaluation.page import render_page

# Spam comes in bursts, so learning it 5% late more than doubles the errors. A topic model gains
# little from smaller steps, and recalibrates at each.
_ONLINE_BATCH_FRACTIONS = frozendict(spam=0.002, topics=0.05)


@dataclass
class EvaluationRequest:
    dataset: DatasetRequest
    job_count: int | None = None
    output_path: Path | None = None
    report_path: Path | None = None
    # The rest are for a new model. With none of the first three, the dataset decides the method.
    test_set: str | None = None
    is_online: bool = False
    fold_count: int | None = None
    should_tune: bool = False
    settings: dict[str, Any] = field(default_factory=dict)

    def validate_destinations(self, datasets: Sequence[LabelledDataset]) -> None:
        if self.report_path:
            report.validate_report_path(self.report_path)
        for path in filter(None, (self.output_path, self.report_path)):
            report.validate_destination(path, chain.from_iterable(map(list_input_paths, datasets)))


def evaluate_new_model(request: EvaluationRequest, console: Console) -> tuple[str, Metrics]:
    """Return a title and the metrics, after writing the requested files."""
    datasets = [dataset := load_dataset(request.dataset, console.on_error)]
    if request.test_set is not None:
        test_request = request.dataset._replace(labelled_set=request.test_set)
        datasets.append(load_dataset(test_request, console.on_error, dataset.kind, dataset.labels))
    request.validate_destinations(datasets)
    config = ModelConfig(dataset.kind or "spam", request.settings)
    with closing(FeatureSpool()) as spool:
        samples, *other_samples = (
            remove_duplicates(
                read_dataset(source, config, spool, request.job_count, console), console.on_notice
            )
            for source in datasets
        )
        validate_label_count(samples, request.dataset)
        experiment = Experiment(config, [*samples, *chain.from_iterable(other_samples)], spool)
        stream = range(len(samples)) if dataset.is_ordered else ordering.sort_by_date(samples)
        title, schedule = _choose_schedule(request, experiment, stream, console)
        tuning_metrics: Metrics = {}
        if request.should_tune:
            tuning_metrics = _tune_alpha(experiment, samples, request, console)
            experiment = experiment.replace_alpha(tuning_metrics["alpha"])
        settings = experiment.config.settings
        title += ", textbook model" if settings.get("textbook") else ""
        title += f", alpha {settings['alpha']:g}" if "alpha" in settings else ""
        evaluation = _evaluate_schedule(experiment, schedule, console)
        metrics = evaluation.compute_metrics() | tuning_metrics
        content = None
        if request.report_path:
            content = _collect_report(experiment, schedule, evaluation, datasets[-1])
        if content and evaluation.has_spam_labels:
            online_evaluation = evaluation
            if not schedule.is_online:
                order = _interleave_if_consecutive(samples, stream, console)
                online_evaluation = _evaluate_schedule(
                    experiment, _schedule_online(experiment, order), console
                )
            content = content._replace(online_evaluation=online_evaluation)
        write_results(request, title, metrics, evaluation, content, dataset.is_table, console)
    return title, metrics


def read_dataset(
    dataset: LabelledDataset,
    config: ModelConfig,
    spool: FeatureSpool,
    job_count: int | None,
    console: Console,
) -> list[Sample]:
    extractor = config.create_extractor()
    for notice in dataset.list_notices():
        console.on_notice(notice)
    with console.show_progress("Reading", None) as advance:
        messages = dataset.read_messages(console.on_error)
        return read_samples(messages, extractor, spool, job_count, advance)


def validate_label_count(samples: Sequence[Sample], request: DatasetRequest) -> None:
    if len({sample.label for sample in samples}) < 2:
        name = request.labelled_set or "the set"
        raise InputError(f"{name} needs messages under two labels or more")


def list_input_paths(dataset: LabelledDataset) -> list[str]:
    return [*dataset.roots, *(source.name for source in dataset.sources if source.data is None)]


def write_results(
    request: EvaluationRequest,
    title: str,
    metrics: Metrics,
    evaluation: Evaluation,
    content: report.ReportContent | None,
    is_table: bool,
    console: Console,
) -> None:
    """A file that cannot be written is an error, but the metrics are still returned."""
    try:
        if request.output_path:
            write_table(request.output_path, *evaluation.build_table(is_table))
            console.on_notice(f"Wrote {request.output_path}")
        if request.report_path and content:
            report.write_report(request.report_path, render_page(title, metrics, content))
            console.on_notice(f"Wrote {request.report_path}")
    except OSError as error:
        console.on_error(InputError(f"cannot write {error.filename}: {error.strerror}"))


def _choose_schedule(
    request: EvaluationRequest, experiment: Experiment, stream: Sequence[int], console: Console
) -> tuple[str, Schedule]:
    """`stream` orders the samples of the first set. Any after those are the test set's."""
    name, samples = request.dataset.labelled_set, experiment.samples
    if request.test_set is not None:
        schedule = _schedule_test_set(samples, len(stream), console)
        return f"Learned {name} and tested on {request.test_set}", schedule
    if not request.is_online and (request.fold_count or not ordering.is_dated(samples)):
        schedule = _schedule_folds(samples, request)
        return f"{len(schedule.runs)}-fold cross-validation of {name}", schedule
    schedule = _schedule_online(experiment, _interleave_if_consecutive(samples, stream, console))
    if repeat_count := len(samples) - len(schedule.test_indices):
        console.on_notice(f"Not tested, as duplicates of rows already learned: {repeat_count:,}")
    return f"Classified, then learned, each message of {name}", schedule


def _interleave_if_consecutive(
    samples: Sequence[Sample], order: Sequence[int], console: Console
) -> Sequence[int]:
    """Years of ham before the oldest spam would be tested by a model that cannot lose any."""
    if not ordering.are_labels_consecutive(samples, order):
        return order
    console.on_notice(
        "The messages come one label after another, so the online pass interleaves the labels,"
        " each in its own order"
    )
    return ordering.interleave_labels(samples, order)


def _schedule_folds(samples: Sequence[Sample], request: EvaluationRequest) -> Schedule:
    labels, group_keys = [s.label for s in samples], [s.group_key for s in samples]
    return Schedule.from_folds(labels, group_keys, request.fold_count or DEFAULT_FOLD_COUNT)


def _schedule_online(experiment: Experiment, order: Sequence[int]) -> Schedule:
    schedule = Schedule.from_stream(order, _ONLINE_BATCH_FRACTIONS[experiment.config.kind])
    return schedule.exclude_learned([sample.group_key for sample in experiment.samples])


def _schedule_test_set(samples: Sequence[Sample], train_count: int, console: Console) -> Schedule:
    test_count = len(samples) - train_count
    schedule = Schedule.from_split(range(train_count), range(train_count, len(samples)))
    schedule = schedule.exclude_learned([sample.group_key for sample in samples])
    if duplicate_count := test_count - len(schedule.test_indices):
        console.on_notice(
            "Left out as duplicates of training messages:"
            f" {duplicate_count:,} of {test_count:,} to test"
        )
    if duplicate_count == test_count:
        raise InputError("the test set has no message that is not in the training set")
    learned_labels = {sample.label for sample in samples[:train_count]}
    if new_labels := {sample.label for sample in samples} - learned_labels:
        names = ", ".join(sorted(new_labels))
        console.on_notice(f"Not in the training set, so never predicted: {names}")
    return schedule


def _tune_alpha(
    experiment: Experiment, samples: Sequence[Sample], request: EvaluationRequest, console: Console
) -> Metrics:
    total_count = len(samples) * len(list_alphas(experiment.config))
    with console.show_progress("Tuning", total_count) as advance:
        schedule = _schedule_folds(samples, request)
        alpha, trials = tune_alpha(experiment._replace(samples=samples), schedule, advance)
    if request.test_set is None:
        console.on_notice("Alpha was chosen on the tested messages, so the figures are optimistic")
    return {"alpha": alpha, "tuning": [trial._asdict() for trial in trials]}


def _evaluate_schedule(experiment: Experiment, schedule: Schedule, console: Console) -> Evaluation:
    tested_samples = [experiment.samples[index] for index in schedule.test_indices]
    with console.show_progress("Evaluating", len(tested_samples)) as advance:
        return Evaluation(tested_samples, experiment.run(schedule, advance))


def _collect_report(
    experiment: Experiment, schedule: Schedule, evaluation: Evaluation, dataset: LabelledDataset
) -> report.ReportContent:
    steps = (
        (learner.commit_model, [experiment.samples[index] for index in indices])
        for learner, indices in iterate_steps(experiment.create_learner, schedule)
    )
    return report.collect_content(evaluation, dataset.read_messages(lambda error: None), steps)
