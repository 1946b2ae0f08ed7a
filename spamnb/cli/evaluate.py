"""spamnb evaluate"""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from spamnb.cli import options
from spamnb.cli.metrics import print_metrics
from spamnb.cli.output import ErrorReporter, print_notice, show_progress
from spamnb.evaluation.folds import DEFAULT_FOLD_COUNT
lazy from spamnb.evaluation.existing_model import evaluate_existing_model
lazy from spamnb.evaluation.run import EvaluationRequest, evaluate_new_model
lazy from spamnb.training.dataset import DatasetRequest
lazy from spamnb.training.labelled_texts import TableOptions
lazy from spamnb.training.run import Console


def run_command(
    labelled_set: Annotated[
        str,
        typer.Argument(
            metavar="LABELLED_SET",
            help="A directory or archive of labelled folders, a TREC index, or a table.",
        ),
    ],
    is_online: Annotated[
        bool,
        typer.Option(
            "--online",
            help="Classify each message, then learn it, oldest first. The default for dated mail.",
        ),
    ] = False,
    fold_count: Annotated[
        int | None,
        typer.Option(
            "--folds",
            min=2,
            metavar="K",
            help=f"Cross-validate. The default for anything else, with {DEFAULT_FOLD_COUNT} folds.",
        ),
    ] = None,
    test_set: Annotated[
        str | None,
        typer.Option("--test", metavar="SET", help="Learn the first set and test on this one."),
    ] = None,
    # Not options.Model: SPAMNB_MODEL must not change what the command does.
    model: Annotated[
        str | None,
        typer.Option(
            metavar="PATH|URL",
            callback=options.parse_location,
            help="Test this existing model, instead of training a new one.",
        ),
    ] = None,
    user: options.User = None,
    output_path: options.Output = None,
    report_path: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE.html", help="Write charts and the worst errors."),
    ] = None,
    should_tune: Annotated[
        bool, typer.Option("--tune", help="Choose alpha by cross-validation on the first set.")
    ] = False,
    textbook: Annotated[
        bool, typer.Option("--textbook", help="Measure plain word counts with alpha 1.")
    ] = False,
    is_balanced: Annotated[
        bool, typer.Option("--balanced", help="Topics: give rare labels more weight.")
    ] = False,
    alpha: Annotated[float | None, typer.Option(help="The smoothing.")] = None,
    use_personal_folders: options.Topics = False,
    text_columns: options.TextColumns = None,
    target: options.TargetColumn = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    job_count: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Measure a new or an existing model on labelled mail or texts. No model is changed.

    \b
    Examples:
      spamnb evaluate ~/Maildir --report report.html
      spamnb evaluate news/train --test news/test --tune
      spamnb evaluate new.csv --text review --target mood --model reviews.model --output out.csv
    """
    settings: dict[str, Any] = {} if alpha is None else {"alpha": alpha}
    if textbook:
        settings["textbook"] = True
    if is_balanced:
        settings["class_weight"] = "balanced"
    if is_online and test_set is not None:
        raise typer.BadParameter("give --online or --test, not both")
    if should_tune and alpha is not None:
        raise typer.BadParameter("give --tune or --alpha, not both")
    if fold_count and not should_tune and (is_online or test_set is not None):
        raise typer.BadParameter("--folds does nothing with --online or --test, except for --tune")
    if model and (settings or is_online or fold_count or should_tune or test_set is not None):
        raise typer.BadParameter("--model tests an existing model, so it takes no training options")
    if user is not None and not model:
        raise typer.BadParameter("--user needs --model")
    dataset_request = DatasetRequest(
        labelled_set,
        table_options=TableOptions(text_columns or (), target, not no_header, sheet),
        use_personal_folders=use_personal_folders,
    )
    request = EvaluationRequest(
        dataset_request,
        job_count=job_count,
        output_path=output_path,
        report_path=report_path,
        test_set=test_set,
        is_online=is_online,
        fold_count=fold_count,
        should_tune=should_tune,
        settings=settings,
    )
    errors = ErrorReporter()
    console = Console(errors.report, print_notice, lambda description: False, show_progress)
    if model:
        title, metrics = evaluate_existing_model(request, model, user, console)
    else:
        title, metrics = evaluate_new_model(request, console)
    print_metrics(title, metrics, as_json)
    if should_tune:
        flags = " --textbook" * textbook + " --balanced" * is_balanced
        train_command = f"spamnb train --alpha {metrics['alpha']:g}{flags}"
        advice = f"\nTo use the best alpha, train a new model with: {train_command}"
        print(advice, file=sys.stderr if as_json else sys.stdout)
    errors.exit()
