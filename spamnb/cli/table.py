"""`spamnb table`: `MixedNB` on a table file."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from spamnb.cli.metrics import print_metrics
from spamnb.cli.options import Json, NoHeader, Sheet, TargetColumn, parse_location
from spamnb.cli.output import format_json_line, print_notice, sanitize_text
from spamnb.cli.table_output import print_explanation, print_parameters, print_summary
from spamnb.evaluation.folds import DEFAULT_FOLD_COUNT
lazy from spamnb.evaluation.rows import cross_validate_table, validate_on_table
lazy from spamnb.table_io.inference import ColumnOptions
lazy from spamnb.table_io.source import TableSource
lazy from spamnb.tabular.description import describe_model, summarize_model
lazy from spamnb.tabular.mixed import MixedNB
lazy from spamnb.tabular.prediction import TablePredictor
lazy from spamnb.tabular.training import fit_table

group = typer.Typer(
    help="Classify the rows of a table of categories, numbers and texts.", no_args_is_help=True
)


class NumericKind(StrEnum):
    auto = "auto"
    gaussian = "gaussian"
    binned = "binned"


class DecimalSeparator(StrEnum):
    point = "."
    comma = ","


Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A CSV, TSV, xlsx, JSONL or Parquet file.")
]
Model = Annotated[
    str,
    typer.Option(
        "--model", envvar="SPAMNB_MODEL", metavar="FILE", callback=parse_location, help="The model."
    ),
]
Alpha = Annotated[float, typer.Option(min=0, help="Laplace smoothing; 0 for none.")]
Numeric = Annotated[NumericKind, typer.Option(help="How to model the numeric columns.")]
NoWeights = Annotated[
    bool, typer.Option("--no-weights", help="Plain naive Bayes, without a weight for each column.")
]
Categorical = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Read this column as categories.")
]
Number = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Read this column as numbers.")
]
Text = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Read this column as texts.")
]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Leave this column out.")]
Decimal = Annotated[
    DecimalSeparator | None,
    typer.Option(help="The decimal separator, where the table does not show it."),
]


@group.command("fit")
def fit_model(
    data: Data,
    model: Model,
    target: TargetColumn = None,
    no_header: NoHeader = False,
    sheet: Sheet = None,
    alpha: Alpha = 1.0,
    numeric: Numeric = NumericKind.auto,
    no_weights: NoWeights = False,
    categorical: Categorical = None,
    number: Number = None,
    text: Text = None,
    ignore: Ignore = None,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Fit a model. The target is the last column, unless you name another."""
    source = TableSource(data, print_notice, not no_header, sheet, decimal)
    columns = ColumnOptions(target, categorical or (), number or (), text or (), ignore or ())
    estimator = MixedNB(alpha, numeric.value, weights=None if no_weights else "auto")
    summary = summarize_model(fit_table(source, columns, estimator, model))
    if as_json:
        print(format_json_line(summary))
    else:
        print_summary(summary)


@group.command("predict")
def predict_rows(
    data: Data,
    model: Model,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write rows and predictions: CSV, JSONL or xlsx."
        ),
    ] = None,
    no_header: NoHeader = False,
    sheet: Sheet = None,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Predict each row: a line of label, probability and row number."""
    predictor = TablePredictor(
        TableSource(data, print_notice, not no_header, sheet, decimal), model
    )
    if output:
        print_notice(f"Wrote {predictor.write_predictions(output):,} predictions to {output}.")
    if as_json or not output:
        for row, (label, probabilities) in enumerate(predictor.iterate_predictions(), 1):
            if as_json:
                print(
                    format_json_line({"row": row, "label": label, "probabilities": probabilities})
                )
            else:
                print(f"{sanitize_text(label)}\t{probabilities[label]:.4f}\trow {row}")


@group.command("explain")
def explain_row(
    data: Data,
    model: Model,
    row: Annotated[int, typer.Option(min=1, help="The row of data to explain, from 1.")] = 1,
    no_header: NoHeader = False,
    sheet: Sheet = None,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Show the factors whose product decides one row."""
    source = TableSource(data, print_notice, not no_header, sheet, decimal)
    explanation = TablePredictor(source, model).explain_row(row)
    if as_json:
        factors = [factor._asdict() for factor in explanation.factors]
        print(
            format_json_line({"row": row, **explanation.prediction._asdict(), "factors": factors})
        )
    else:
        print_explanation(row, explanation)


@group.command("show")
def show_parameters(model: Model, as_json: Json = False) -> None:
    """Show the priors, each P(value | label), each mean and standard deviation, and the weights."""
    description = describe_model(MixedNB.load(model))
    if as_json:
        print(format_json_line(description))
    else:
        print_parameters(description)


@group.command("evaluate")
def evaluate_model(
    data: Data,
    target: TargetColumn = None,
    folds: Annotated[
        int | None,
        typer.Option(min=2, metavar="K", help=f"Fold count. The default is {DEFAULT_FOLD_COUNT}."),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Learn DATA and test on this table.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write each tested row's prediction."),
    ] = None,
    no_header: NoHeader = False,
    sheet: Sheet = None,
    alpha: Alpha = 1.0,
    numeric: Numeric = NumericKind.auto,
    no_weights: NoWeights = False,
    categorical: Categorical = None,
    number: Number = None,
    text: Text = None,
    ignore: Ignore = None,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Measure a model on rows that it has not learned."""
    if folds and test:
        raise typer.BadParameter("give --folds or --test, not both")
    source = TableSource(data, print_notice, not no_header, sheet, decimal)
    columns = ColumnOptions(target, categorical or (), number or (), text or (), ignore or ())
    estimator = MixedNB(alpha, numeric.value, weights=None if no_weights else "auto")
    if test:
        evaluation = validate_on_table(source, replace(source, path=test), columns, estimator)
        title = f"Learned {data} and tested on {test}"
    else:
        evaluation = cross_validate_table(source, columns, estimator, folds or DEFAULT_FOLD_COUNT)
        title = f"{folds or DEFAULT_FOLD_COUNT}-fold cross-validation of {data}"
    if output:
        evaluation.write_predictions(output)
    print_metrics(title, evaluation.compute_metrics(), as_json)
