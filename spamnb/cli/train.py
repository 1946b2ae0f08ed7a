"""spamnb train"""

import gc
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from spamnb import charsets
from spamnb.cli import options
from spamnb.cli.output import ErrorReporter, print_counts, print_notice, show_progress
from spamnb.tokenization.chinese import load_segmenter
from spamnb.training.dataset import DatasetRequest
from spamnb.training.labelled_texts import TableOptions
from spamnb.training.plan import SyncOptions
from spamnb.training.run import Console, TrainingRequest, run_training


def run_command(
    labelled_sets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[LABELLED SET]",
            help="A directory or archive of labelled folders, a TREC index, or a table.",
        ),
    ] = None,
    spam_sources: Annotated[
        list[str] | None, typer.Option("--spam", metavar="SOURCE", help="Learn this as spam.")
    ] = None,
    ham_sources: Annotated[
        list[str] | None, typer.Option("--ham", metavar="SOURCE", help="Learn this as real mail.")
    ] = None,
    sent_sources: Annotated[
        list[str] | None,
        typer.Option("--sent", metavar="SOURCE", help="Record the recipients of this sent mail."),
    ] = None,
    no_sent: Annotated[
        bool, typer.Option("--no-sent", help="Skip the Sent folders of a LABELLED SET.")
    ] = False,
    unlabelled_sources: Annotated[
        list[str] | None,
        typer.Option("--unlabelled", metavar="SOURCE", help="Topic model: self-train on this."),
    ] = None,
    is_attached: options.Attached = False,
    use_personal_folders: options.Topics = False,
    model: options.Model = None,
    user: options.User = None,
    is_dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would change, and change nothing.")
    ] = False,
    forget_removed: Annotated[
        bool, typer.Option("--sync", help="Also forget what is no longer in these sources.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Allow a run that relabels most of the model.")
    ] = False,
    no_starter: Annotated[
        bool, typer.Option("--no-starter", help="New model: use your own mail alone.")
    ] = False,
    textbook: Annotated[
        bool, typer.Option("--textbook", help="New model: plain word counts with alpha 1.")
    ] = False,
    is_balanced: Annotated[
        bool, typer.Option("--balanced", help="New topic model: give rare labels equal weight.")
    ] = False,
    alpha: Annotated[float | None, typer.Option(help="New model: the smoothing.")] = None,
    dictionary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="New model: a jieba user dictionary.")
    ] = None,
    text_columns: options.TextColumns = None,
    target: options.TargetColumn = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    job_count: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Learn what is new, and relabel what has moved.

    \b
    Examples:
      spamnb train ~/Maildir
      spamnb train --ham inbox.mbox --spam junk.mbox
      spamnb train --ham wrongly-caught.eml
      spamnb train reviews.csv --text review --target mood --model reviews.model
    """
    if len(labelled_sets or []) > 1:
        raise typer.BadParameter(
            "give one LABELLED SET. --ham and --spam take one SOURCE each:"
            " repeat them, or name a directory"
        )
    if not (labelled_sets or spam_sources or ham_sources or sent_sources or unlabelled_sources):
        raise typer.BadParameter("give a LABELLED SET, --ham, --spam or --sent")
    settings: dict[str, Any] = {} if alpha is None else {"alpha": alpha}
    if textbook:
        settings["textbook"] = True
    if is_balanced:
        settings["class_weight"] = "balanced"
    if no_starter:
        settings["starter"] = False
    if dictionary:
        settings["dictionary"] = charsets.decode_bytes(dictionary.read_bytes())
        load_segmenter(settings["dictionary"])  # Rejects an invalid one before it is stored.
    dataset_request = DatasetRequest(
        labelled_set=labelled_sets[0] if labelled_sets else None,
        ham_sources=ham_sources or (),
        spam_sources=spam_sources or (),
        sent_sources=sent_sources or (),
        table_options=TableOptions(text_columns or (), target, not no_header, sheet),
        use_personal_folders=use_personal_folders,
        use_sent_folders=not no_sent,
        is_attached=is_attached,
    )
    sync_options = SyncOptions(forget_removed, is_dry_run, job_count)
    request = TrainingRequest(
        dataset_request, sync_options, model, user, settings, unlabelled_sources or ()
    )
    errors = ErrorReporter()
    confirm = (lambda description: True) if force else _ask_for_consent
    gc.disable()  # A run keeps many small objects and makes no cycles, so collecting is wasted.
    result = run_training(request, Console(errors.report, print_notice, confirm, show_progress))
    counts = result._asdict()
    if not forget_removed:
        del counts["forgotten"]
    print_counts(counts, as_json)
    errors.exit()


def _ask_for_consent(description: str) -> bool:
    is_interactive = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
    return is_interactive and typer.confirm(f"{description} Continue?", err=True)
