"""Find the items whose label is probably wrong: those that a model of the rest contradicts."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from spamnb.arrays import Floats
from spamnb.classification.export import PROBABILITY_DIGITS
from spamnb.evaluation.learner import Experiment, ModelConfig
from spamnb.evaluation.metrics import rank_misclassifications
from spamnb.evaluation.report import validate_destination
from spamnb.evaluation.run import list_input_paths, read_dataset, validate_label_count
from spamnb.evaluation.samples import group_duplicates
from spamnb.table_io.writing import write_table
from spamnb.training.dataset import DatasetRequest, load_dataset
from spamnb.training.run import Console
from spamnb.training.spool import FeatureSpool
lazy from spamnb.evaluation.rows import cross_validate_table
lazy from spamnb.table_io.inference import ColumnOptions
lazy from spamnb.table_io.source import TableSource
lazy from spamnb.tabular.mixed import MixedNB


class Suspect(NamedTuple):
    source: str
    label: str
    predicted: str  # The likeliest label.
    probability: float  # Of `predicted`.
    subject: str  # Of a table's row, its text or its cells.
    sender: str = ""


class _Item(NamedTuple):
    name: str
    label: str
    subject: str
    sender: str = ""


def find_mislabelled(
    request: DatasetRequest, job_count: int | None, output_path: Path | None, console: Console
) -> list[Suspect]:
    """Return the suspects, the most suspicious first. Also write them to any `output_path`."""
    options = request.table_options
    if request.labelled_set and options.target and not options.text_columns:
        if output_path:
            validate_destination(output_path, [request.labelled_set])
        suspects, item_count = _search_rows(request.labelled_set, request, console)
    else:
        suspects, item_count = _search_messages(request, job_count, output_path, console)
    console.on_notice(f"Probably mislabelled: {len(suspects):,} of {item_count:,}")
    if output_path:
        rows = (s._replace(probability=round(s.probability, PROBABILITY_DIGITS)) for s in suspects)
        write_table(output_path, Suspect._fields, rows)
        console.on_notice(f"Wrote {output_path}")
    return suspects


def _search_messages(
    request: DatasetRequest, job_count: int | None, output_path: Path | None, console: Console
) -> tuple[list[Suspect], int]:
    """Use leave-one-out predictions, which cost one training run."""
    dataset = load_dataset(request, console.on_error)
    if output_path:
        validate_destination(output_path, list_input_paths(dataset))
    config = ModelConfig(dataset.kind or "spam", {})
    with closing(FeatureSpool()) as spool:
        groups = group_duplicates(read_dataset(dataset, config, spool, job_count, console))
        # Each copy of a message is then compared with that message's one prediction.
        experiment = Experiment(config, [copies[0] for copies in groups], spool)
        validate_label_count(experiment.samples, request)
        with experiment.create_learner() as learner:
            learner.learn(indices := np.arange(len(groups)))
            probabilities = learner.predict_left_out(indices).probabilities
    items = [_Item(s.name, s.label, s.subject, s.sender) for copies in groups for s in copies]
    probabilities = probabilities.repeat([len(copies) for copies in groups], axis=0)
    return _list_suspects(items, experiment.classes, probabilities), len(items)


def _search_rows(path: str, request: DatasetRequest, console: Console) -> tuple[list[Suspect], int]:
    """Use out-of-fold predictions, since a table's bins and weights depend on every row."""
    _, target, has_header, sheet = request.table_options
    on_notice = cast("Callable[[str], None]", console.on_notice)
    source = TableSource(Path(path), on_notice, has_header, sheet)
    evaluation = cross_validate_table(source, ColumnOptions(target), MixedNB())
    items = [
        _Item(f"{path}:{number}", label, ", ".join(cells))
        for number, (label, cells) in enumerate(
            zip(evaluation.labels, evaluation.table.rows, strict=True), 1
        )
    ]
    return _list_suspects(items, evaluation.classes, evaluation.probabilities), len(items)


def _list_suspects(
    items: Sequence[_Item], classes: Sequence[str], probabilities: Floats
) -> list[Suspect]:
    suspects = []
    for row in rank_misclassifications([item.label for item in items], classes, probabilities):
        name, label, subject, sender = items[row]
        column = probabilities[row].argmax()
        probability = float(probabilities[row, column])
        suspects.append(Suspect(name, label, classes[column], probability, subject, sender))
    return suspects
