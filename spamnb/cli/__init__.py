"""The `spamnb` command. Each sub-command is one file that parses options, calls and prints."""

import gc
import os
import sys
from contextlib import nullcontext
from importlib import import_module
from typing import Annotated

lazy import typer

from spamnb import __version__
from spamnb.cli.output import FAILURE, print_error, print_notice
from spamnb.cli.startup import import_typer
from spamnb.cli.streams import configure_streams, flush_output
from spamnb.errors import SpamnbError
from spamnb.garbage_collection import pause_garbage_collection
lazy from spamnb.cli.filter import guard_delivery

# Each name is a module of this package, with a `run_command` function or a `group` of commands.
COMMANDS = (
    "classify",
    "explain",
    "train",
    "forget",
    "sender",
    "info",
    "model",
    "evaluate",
    "mislabelled",
    "filter",
    "serve",
    "imap",
    "table",
)


def main() -> None:
    # No command multiplies dense matrices, and BLAS threads only slow numpy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.setswitchinterval(0.0005)  # Keeps the threads that feed worker processes from starving.
    configure_streams()
    try:
        try:
            _run_command([name for name in COMMANDS if sys.argv[1:2] == [name]])
        finally:
            flush_output()
    except BrokenPipeError:  # As after `| head`: the reader has what it needs.
        sys.exit(FAILURE)
    except (SpamnbError, OSError) as error:
        print_error(error)
        sys.exit(FAILURE)
    except Exception as error:  # Python's own status for a crash is 1, which here means spam.
        if sys.flags.dev_mode:
            raise
        print_notice(f"spamnb: unexpected {error!r} (set PYTHONDEVMODE=1 for details)")
        sys.exit(FAILURE)
    except SystemExit as exit_request:
        if isinstance(exit_request.__context__, BrokenPipeError):  # typer would exit with 1.
            sys.exit(FAILURE)
        raise


def _run_command(requested_names: list[str]) -> None:
    with pause_garbage_collection():
        import_typer()
        # Loading only the requested command keeps start-up short.
        app = _create_application(requested_names or list(COMMANDS))
        gc.freeze()  # No collection need visit what was imported, now or at exit.
    with guard_delivery() if requested_names == ["filter"] else nullcontext():
        app(prog_name="spamnb")


def _create_application(command_names: list[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_declare_global_options)
    for name in command_names:
        module = import_module(f"spamnb.cli.{name}")
        if hasattr(module, "group"):
            app.add_typer(module.group, name=name)
        else:
            app.command(name)(module.run_command)
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"spamnb {__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A naive Bayes spam filter and text classifier for English and Chinese.

    \b
    Examples:
      spamnb classify email.eml
      spamnb train --ham ~/Mail/Inbox --spam ~/Mail/Junk
      spamnb explain email.eml
    """
