"""`evaluate --model`: test a stored model, exactly as `classify` applies it."""

from collections.abc import Iterator, Sequence

import numpy as np

from spamnb.classification.classifier import BatchClassifier, ClassifyOptions
from spamnb.errors import InputError
from spamnb.evaluation import report
from spamnb.evaluation.learner import convert_verdicts
from spamnb.evaluation.loop import Predictions, concatenate_predictions
from spamnb.evaluation.metrics import Metrics
from spamnb.evaluation.result import Evaluation
from spamnb.evaluation.run import EvaluationRequest, write_results
from spamnb.evaluation.samples import Sample, remove_duplicates
from spamnb.models.examples import compute_digests
from spamnb.training.dataset import load_dataset
from spamnb.training.models import open_model
from spamnb.training.run import Console


def evaluate_existing_model(
    request: EvaluationRequest, location: str, user: str | None, console: Console
) -> tuple[str, Metrics]:
    """Return a title and the metrics, after writing the requested files."""
    options = ClassifyOptions(location, user, request.job_count)
    classifier = BatchClassifier(options, console.on_error)
    dataset = load_dataset(request.dataset, console.on_error, classifier.kind, classifier.labels)
    request.validate_destinations([dataset])
    for notice in dataset.list_notices():
        console.on_notice(notice)
    with open_model(location, user) as model, model.begin_read_transaction() as view:
        include_format_1 = any("1" in layer.totals.version_counts for layer in view.layers)
    samples: list[Sample] = []
    group_keys_by_digest: dict[bytes, bytes] = {}

    def iterate_messages() -> Iterator[tuple[str, bytes]]:
        for message in dataset.read_messages(console.on_error):
            samples.append(sample := Sample.from_message(message))
            digests = compute_digests(message.raw, True) if include_format_1 else [sample.digest]
            group_keys_by_digest.update(dict.fromkeys(digests, sample.group_key))
            yield message.name, message.raw

    parts = []
    with console.show_progress("Classifying", None) as advance:
        for batch in classifier.classify_messages(iterate_messages()):
            parts.append(convert_verdicts([message.verdict for message in batch]))
            advance(len(batch))
    with open_model(location, user) as model:
        with model.begin_read_transaction() as view:
            records = [layer.log.find_records(group_keys_by_digest) for layer in view.layers]
        learned_keys = {group_keys_by_digest[digest] for found in records for digest in found}
        rows = _select_rows(samples, learned_keys, console)
        classes = sorted({*classifier.labels, *(samples[row].label for row in rows)})
        if unknown_labels := ", ".join(sorted(set(classes) - set(classifier.labels))):
            console.on_notice(f"Not in the model, so never predicted: {unknown_labels}")
        predictions = _take_rows(concatenate_predictions(parts, classes), rows)
        evaluation = Evaluation([samples[row] for row in rows], predictions)
        content = None
        if request.report_path:
            messages = dataset.read_messages(lambda error: None)
            content = report.collect_content(
                evaluation, messages, [(lambda: model, evaluation.samples)]
            )
        title = f"Tested {model.store.location} on {request.dataset.labelled_set}"
    if samples[rows[0]].group_key in learned_keys:
        title += ", its own training data"
    metrics = evaluation.compute_metrics()
    write_results(request, title, metrics, evaluation, content, dataset.is_table, console)
    return title, metrics


def _select_rows(
    samples: Sequence[Sample], learned_keys: set[bytes], console: Console
) -> list[int]:
    """Return the distinct samples that the model has not learned; if there are none, all."""
    distinct_ids = set(map(id, remove_duplicates(samples, console.on_notice)))
    rows = [row for row, sample in enumerate(samples) if id(sample) in distinct_ids]
    new_rows = [row for row in rows if samples[row].group_key not in learned_keys]
    if not rows:
        raise InputError("there is no labelled message to test")
    if not new_rows:
        console.on_notice(
            "The model has already learned every message, so these figures are far too good."
            " Evaluate without --model, or on other messages."
        )
    elif learned_count := len(rows) - len(new_rows):
        console.on_notice(
            f"Left out as already learned by the model: {learned_count:,} of {len(rows):,} messages"
        )
    return new_rows or rows


def _take_rows(predictions: Predictions, rows: list[int]) -> Predictions:
    classes, probabilities, verdict_labels, scores = predictions
    labels = [verdict_labels[row] for row in rows]
    return Predictions(classes, probabilities[rows], labels, np.take(scores, rows).tolist())
