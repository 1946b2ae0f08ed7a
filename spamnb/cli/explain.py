"""spamnb explain"""

import os
from collections.abc import Iterable
from itertools import islice
from typing import Annotated

import typer

from spamnb.classification.classifier import validate_mail_source
from spamnb.classification.evidence import sum_evidence
from spamnb.classification.export import build_json_fields
from spamnb.cli import options
from spamnb.cli.output import (
    ErrorReporter,
    format_bar,
    format_json_line,
    print_notice,
    sanitize_text,
)
from spamnb.cli.verdicts import STARTER_NOTICE, format_verdict
from spamnb.mail.sources import read_source
from spamnb.results import Explanation
from spamnb.training.models import open_model
lazy from spamnb.classification.rows import TextRows
lazy from spamnb.training.labelled_texts import TableOptions

_MAX_FEATURES_PER_SIDE = 8


def run_command(
    source: Annotated[
        str, typer.Argument(help="A mail file, a name that classify printed, a table, or -.")
    ],
    model: options.Model = None,
    user: options.User = None,
    as_json: options.Json = False,
    text_columns: options.TextColumns = None,
    row_number: Annotated[
        int | None,
        typer.Option("--row", min=1, metavar="N", help="With --text: this row of data, from 1."),
    ] = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
) -> None:
    """Show a verdict, its reasons, and the features that weigh most each way.

    \b
    Examples:
      spamnb explain email.eml
      spamnb explain reviews.csv --text review --row 12 --model reviews.model
    """
    if not text_columns and (row_number or sheet is not None):
        raise typer.BadParameter("--row and --sheet are for a table, which needs --text COLUMN")
    errors = ErrorReporter()
    with open_model(model, user) as classifier:
        if text_columns:
            table_options = TableOptions(text_columns, None, not no_header, sheet)
            messages = _read_rows(source, row_number, table_options)
        else:
            validate_mail_source(source)
            messages = read_source(source, errors.report)
        for name, raw in messages:
            explanation = classifier.explain(raw)
            if as_json:
                _print_json(name, explanation)
            else:
                _print_text(name, explanation)
    errors.exit()


def _read_rows(
    source: str, row_number: int | None, table_options: TableOptions
) -> Iterable[tuple[str, bytes]]:
    path, _, number = source.rpartition(":")
    if not row_number and number.isdecimal() and not os.path.exists(source):  # TABLE:N
        source, row_number = path, int(number)
    rows = TextRows.from_file(source, table_options)
    for notice in rows.table.notices:
        print_notice(notice)
    return rows.iterate_messages() if row_number is None else [rows.get_message(row_number)]


def _print_json(name: str, explanation: Explanation) -> None:
    verdict, words, evidence = explanation
    fields = {
        **build_json_fields(name, verdict),
        "words": words,
        "evidence": [{"token": token, "weight": weight} for token, weight in evidence],
        "totals": sum_evidence(explanation),
    }
    print(format_json_line(fields))


def _print_text(name: str, explanation: Explanation) -> None:
    verdict, _, (*evidence, _) = explanation
    print(format_verdict(name, verdict))
    if verdict.subject:
        print(f"Subject: {sanitize_text(verdict.subject[:200])}")
    for reason in verdict.reasons:
        print(f"Reason: {sanitize_text(reason)}")
    max_weight = abs(evidence[0][1]) if evidence else 0
    if verdict.probabilities is None:
        sides = [("Towards spam", 1, "red"), ("Towards ham", -1, "green")]
    else:
        sides = [(f"For {sanitize_text(verdict.label)}", 1, "green"), ("Against", -1, "red")]
    for title, sign, color in sides:
        print(f"\n{title}")
        features = ((token, weight) for token, weight in evidence if weight * sign > 0)
        for token, weight in islice(features, _MAX_FEATURES_PER_SIDE):
            bar = format_bar(weight, max_weight, color)
            print(f"{weight:+8.2f}  {bar}  {sanitize_text(token):.60}")
    print("\nTotals of all features")
    for part, total in sum_evidence(explanation).items():
        print(f"{total:+8.2f}  {part}")
    print(f"{verdict.score:+8.2f}  score")
    if verdict.starter_only:
        print_notice(STARTER_NOTICE)
