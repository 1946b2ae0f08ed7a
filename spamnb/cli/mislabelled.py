"""spamnb mislabelled"""

from typing import Annotated

import typer

from spamnb.cli import options
from spamnb.cli.output import (
    ErrorReporter,
    format_json_line,
    print_notice,
    sanitize_text,
    show_progress,
)
from spamnb.cli.verdicts import format_label, format_summary
lazy from spamnb.evaluation.mislabelled import Suspect, find_mislabelled
lazy from spamnb.training.dataset import DatasetRequest
lazy from spamnb.training.labelled_texts import TableOptions
lazy from spamnb.training.run import Console


def run_command(
    labelled_set: Annotated[
        str | None,
        typer.Argument(
            metavar="[LABELLED SET]",
            help="A directory or archive of labelled folders, a TREC index, or a table.",
        ),
    ] = None,
    spam_sources: Annotated[
        list[str] | None, typer.Option("--spam", metavar="SOURCE", help="Mail filed as spam.")
    ] = None,
    ham_sources: Annotated[
        list[str] | None, typer.Option("--ham", metavar="SOURCE", help="Mail filed as real mail.")
    ] = None,
    is_attached: options.Attached = False,
    use_personal_folders: options.Topics = False,
    output_path: options.Output = None,
    text_columns: options.TextColumns = None,
    target: options.TargetColumn = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    job_count: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """List the mails, texts or rows whose label is probably wrong.

    Each line has the label, the likelier label, its probability and the source, the most suspicious
    first. No model is needed, and nothing is changed.

    \b
    Examples:
      spamnb mislabelled ~/Maildir
      spamnb mislabelled reviews.xlsx --text review --target mood --output check.xlsx
      spamnb mislabelled penguins.csv --target species
    """
    if not (labelled_set or spam_sources or ham_sources):
        raise typer.BadParameter("give a LABELLED SET, or --ham and --spam")
    request = DatasetRequest(
        labelled_set,
        ham_sources or (),
        spam_sources or (),
        table_options=TableOptions(text_columns or (), target, not no_header, sheet),
        use_personal_folders=use_personal_folders,
        is_attached=is_attached,
    )
    errors = ErrorReporter()
    console = Console(errors.report, print_notice, lambda description: False, show_progress)
    suspects = find_mislabelled(request, job_count, output_path, console)
    if as_json or not output_path:
        label_width = max((len(x) for s in suspects for x in (s.label, s.predicted)), default=0)
        for suspect in suspects:
            print(
                format_json_line(suspect._asdict())
                if as_json
                else _format_suspect(suspect, label_width)
            )
    errors.exit()


def _format_suspect(suspect: Suspect, label_width: int) -> str:
    label, predicted = (format_label(x, label_width) for x in (suspect.label, suspect.predicted))
    summary = format_summary(suspect.sender, suspect.subject)
    source = sanitize_text(suspect.source)
    return f"{label} -> {predicted}  {suspect.probability:.4f}  {summary}{source}"
