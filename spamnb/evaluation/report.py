"""Collect the content of the HTML report, and write it to a file that only its owner can read."""

import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from spamnb.atomic_file import open_atomic
from spamnb.errors import InputError, SpamnbError
from spamnb.evaluation.metrics import rank_misclassifications
from spamnb.evaluation.result import Evaluation
from spamnb.evaluation.samples import Sample
from spamnb.mail.message import Message, read_message
from spamnb.models.classifier import StoredClassifier
from spamnb.spam.decision import DecisionThresholds
from spamnb.spam.filter import SpamFilter
from spamnb.table_io.writing import validate_output_path
from spamnb.training.message_source import LabelledMessage

_MAX_MISCLASSIFICATIONS = 20


class Misclassification(NamedTuple):
    sample: Sample
    predicted_label: str
    probability: float  # Of spam; in a topic model, of `predicted_label`.
    message: Message
    evidence: list[tuple[str, float]]  # Strongest first; positive for the wrong label.


class ReportContent(NamedTuple):
    evaluation: Evaluation
    misclassifications: list[Misclassification]
    thresholds: DecisionThresholds | None  # Of the last spam model that was tested.
    online_evaluation: Evaluation | None = None  # For the learning curve.


def collect_content(
    evaluation: Evaluation,
    messages: Iterable[LabelledMessage],
    steps: Iterable[tuple[Callable[[], StoredClassifier], Sequence[Sample]]],
) -> ReportContent:
    """Explain the top misclassifications, each with the model that made it.

    `steps` yields a getter of each model, with the samples that it was tested on. `messages` are
    read again, since a mailbox is too large to keep for the sake of a few.
    """
    rows = _select_rows(evaluation)
    names = {evaluation.samples[row].name for row in rows}
    raws = {message.name: message.raw for message in messages if message.name in names}
    evidence_by_name, thresholds = {}, None
    for get_model, samples in steps:
        for name in raws.keys() & {sample.name for sample in samples}:
            *evidence_by_name[name], _bias = get_model().explain(raws[name]).evidence
        if evaluation.samples[-1] in samples[-1:] and isinstance(model := get_model(), SpamFilter):
            thresholds = model.thresholds
    misclassifications, probabilities = [], evaluation.reported_probabilities
    for row in rows:
        sample = evaluation.samples[row]
        sign = -1 if evaluation.has_spam_labels and sample.label == "spam" else 1
        evidence = [(name, sign * weight) for name, weight in evidence_by_name.get(sample.name, [])]
        message = read_message(raws.get(sample.name, b""))  # It may have been deleted since.
        label = evaluation.predictions.verdict_labels[row]
        misclassifications.append(
            Misclassification(sample, label, float(probabilities[row]), message, evidence)
        )
    return ReportContent(evaluation, misclassifications, thresholds)


def _select_rows(evaluation: Evaluation) -> list[int]:
    """For a spam model, half of the rows are ham, and they come first."""
    classes, probabilities, _, _ = evaluation.predictions
    labels = [sample.label for sample in evaluation.samples]
    rows = rank_misclassifications(labels, classes, probabilities)
    if not evaluation.has_spam_labels:
        return rows[:_MAX_MISCLASSIFICATIONS]
    is_spam, max_count = evaluation.is_spam, _MAX_MISCLASSIFICATIONS // 2
    ham_rows, spam_rows = [r for r in rows if not is_spam[r]], [r for r in rows if is_spam[r]]
    return ham_rows[:max_count] + spam_rows[:max_count]


def validate_report_path(path: Path) -> None:
    try:
        import_module("matplotlib")
    except ImportError as error:
        raise SpamnbError("--report needs matplotlib: pip install 'spamnb[report]'") from error
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the report is a web page, so give it a name that ends in .html")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a file")


def validate_destination(path: Path, input_paths: Iterable[str]) -> None:
    """Refuse, before the work starts, a `path` that cannot or must not be written."""
    validate_output_path(path, input_paths)
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"cannot write {path}: it is not a file that may be changed")
    try:
        if not path.exists():
            tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def write_report(path: Path, html: str) -> None:
    with open_atomic(path) as file:
        os.chmod(file.name, 0o600)  # The page quotes mail.
        file.write(html.encode())
