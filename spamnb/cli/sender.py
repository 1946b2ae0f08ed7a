"""spamnb sender allow, block, remove and list"""

from typing import Annotated

import typer

from spamnb.cli import options
from spamnb.cli.output import ErrorReporter, format_json_line, sanitize_text
from spamnb.errors import InputError
from spamnb.senders.entries import normalize_sender_name
from spamnb.spam.filter import SpamFilter

group = typer.Typer(help="Allow or block senders.", no_args_is_help=True)

Names = Annotated[
    list[str],
    typer.Argument(
        metavar="ADDRESS-OR-DOMAIN...", help="An address, or a domain with its subdomains."
    ),
]


@group.command("allow")
def allow_senders(names: Names, model: options.Model = None, user: options.User = None) -> None:
    """Pass mail from these senders as ham, unless authentication shows it to be forged.

    \b
    Example:
      spamnb sender allow ann@example.com example.org
    """
    with SpamFilter(model, user=user) as spam_filter:
        _print_names("allowed", spam_filter.allow_senders(*names))


@group.command("block")
def block_senders(names: Names, model: options.Model = None, user: options.User = None) -> None:
    """Label all mail from these senders as spam.

    \b
    Example:
      spamnb sender block offers.example.net
    """
    with SpamFilter(model, user=user) as spam_filter:
        _print_names("blocked", spam_filter.block_senders(*names))


@group.command("remove")
def remove_senders(names: Names, model: options.Model = None, user: options.User = None) -> None:
    """Remove these senders from both lists, and from the correspondents.

    \b
    Example:
      spamnb sender remove example.org
    """
    with SpamFilter(model, user=user, must_exist=model is not None) as spam_filter:
        removed_names = spam_filter.remove_senders(*names)
    _print_names("removed", removed_names)
    errors = ErrorReporter()
    for name in map(normalize_sender_name, names):
        if name not in removed_names:
            errors.report(InputError(f"{name} is on neither list, and is not a correspondent"))
    errors.exit()


@group.command("list")
def list_senders(
    model: options.Model = None, user: options.User = None, as_json: options.Json = False
) -> None:
    """Show the allow and block lists.

    \b
    Example:
      spamnb sender list
    """
    with SpamFilter(model, user=user, must_exist=model is not None) as spam_filter:
        actions = spam_filter.list_senders()
    for name, action in actions.items():
        row = {"sender": name, "action": action}
        print(format_json_line(row) if as_json else f"{action}  {sanitize_text(name)}")


def _print_names(verb: str, names: list[str]) -> None:
    for name in names:
        print(verb, sanitize_text(name))
