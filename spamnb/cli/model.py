"""spamnb model backup, restore, check, prune and reset"""

from typing import Annotated

import typer

from spamnb.cli import options
from spamnb.cli.output import sanitize_text
from spamnb.errors import InputError
from spamnb.models.maintenance import count_messages, prune_model, reset_model
from spamnb.storage.location import is_postgresql_url
from spamnb.training.administration import back_up_model, check_model, restore_model
from spamnb.training.models import open_model

group = typer.Typer(help="Back up, restore, check, prune or reset a model.", no_args_is_help=True)


@group.command("backup")
def run_backup(
    target: Annotated[str, typer.Argument(help="A new file, or a URL that has no model yet.")],
    model: options.Model = None,
) -> None:
    """Copy the model with all its users, even while it is in use.

    \b
    Example:
      spamnb model backup ~/spam-january.model
    """
    name = back_up_model(model, options.parse_location(target) or target)
    # The store's name for a URL has no password.
    print(sanitize_text(f"Copied to {name if is_postgresql_url(target) else target}"))


@group.command("restore")
def run_restore(
    source: Annotated[
        str, typer.Argument(callback=options.parse_location, help="A model's file or URL.")
    ],
    model: options.Model = None,
) -> None:
    """Replace the model and all its users with a copy of SOURCE, even while it is in use.

    \b
    Example:
      spamnb model restore ~/spam-january.model
    """
    print(sanitize_text(f"Restored {restore_model(model, source)}"))


@group.command("check")
def run_check(model: options.Model = None, user: options.User = None) -> None:
    """Verify the model, and every count against its training log. Exits with 0 only if intact."""
    check_model(model, user)
    print("The model is sound.")


@group.command("prune")
def run_prune(
    model: options.Model = None,
    user: options.User = None,
    max_size: Annotated[
        float, typer.Option(min=0, metavar="MB", help="The size to stay within.")
    ] = 50,
) -> None:
    """Shrink the model, or one user's layer, by dropping its rarest features, the oldest first.

    \b
    Example:
      spamnb model prune --max-size 20
    """
    check_model(model, user)
    with open_model(model, user) as classifier:
        dropped_count, size = prune_model(classifier, max_size * 1e6)
    subject = "model" if user is None else "user's layer"
    print(f"Dropped {dropped_count} features; the {subject} takes {size / 1e6:.1f} MB.")


@group.command("reset")
def run_reset(
    model: options.Model = None,
    user: options.User = None,
    is_confirmed: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Forget everything, or delete one user's data. The model keeps its kind and settings."""
    check_model(model, user)
    with open_model(model, user) as classifier:
        counts = count_messages(classifier)
        if not counts:
            print(sanitize_text(f"The model has no data of the user {user}."))
            return
        owner = "" if user is None else f" of {user}"
        if len(counts) > 1:
            owner = f" of the site and its {len(counts) - 1} users"
        location = classifier.store.location
        question = f"Forget all {sum(counts.values())} messages{owner} in {location}?"
        if not (is_confirmed or _ask_confirmation(question)):
            raise InputError("nothing was changed; --yes resets without asking")
        reset_model(classifier)
    print(sanitize_text(f"Deleted the data of {user}." if user else "The model is empty."))


def _ask_confirmation(question: str) -> bool:
    try:
        return typer.confirm(sanitize_text(question), err=True)
    except typer.Abort:
        return False
