"""spamnb info"""

from typing import Annotated

import typer

from spamnb.cli import options
from spamnb.cli.output import format_json_line, sanitize_text
from spamnb.errors import InputError
from spamnb.training.administration import count_messages_by_user, describe_model


def run_command(
    model: options.Model = None,
    user: options.User = None,
    should_list_users: Annotated[
        bool, typer.Option("--users", help="List the users who have taught the model.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show what the model holds."""
    if should_list_users:
        if user is not None:
            raise InputError("--users lists every user, so it cannot be combined with --user")
        for name, counts in count_messages_by_user(model).items():
            line = sanitize_text(f"{name:14} {_format_counts(counts)}")
            print(format_json_line({"user": name, "messages": counts}) if as_json else line)
        return
    fields = describe_model(model, user)
    if as_json:
        print(format_json_line(fields))
        return
    fields["messages"] = _format_counts(fields["messages"])
    for name, value in fields.items():
        print(f"{name.replace('_', ' '):15}{sanitize_text(str(value))}")


def _format_counts(message_counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {label}" for label, count in message_counts.items()) or "none"
