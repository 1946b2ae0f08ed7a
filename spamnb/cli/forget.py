"""spamnb forget"""

from spamnb.cli import options
from spamnb.cli.output import ErrorReporter, print_counts, print_notice
from spamnb.training.forget import forget_sources
from spamnb.training.labelled_texts import TableOptions
from spamnb.training.models import open_model


def run_command(
    sources: options.Sources,
    model: options.Model = None,
    user: options.User = None,
    is_attached: options.Attached = False,
    text_columns: options.TextColumns = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    as_json: options.Json = False,
) -> None:
    """Take messages out of the model.

    \b
    Example:
      spamnb forget private.eml
    """
    errors = ErrorReporter()
    table_options = TableOptions(text_columns or (), None, not no_header, sheet)
    with open_model(model, user) as classifier:
        result = forget_sources(
            classifier, sources, table_options, is_attached, errors.report, print_notice
        )
    print_counts(result._asdict(), as_json)
    errors.exit()
