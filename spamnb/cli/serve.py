"""`spamnb serve`: replace SpamAssassin's spamd."""

import os
from typing import Annotated

import typer

from spamnb.cli import options
from spamnb.delivery.spamd.settings import MAX_MESSAGE_BYTES, Settings
lazy from spamnb.cli.log import configure_logging
lazy from spamnb.delivery.spamd.daemon import run_daemon
lazy from spamnb.spam.filter import SpamFilter


def run_command(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT|PATH", help="A TCP address or a Unix socket.")
    ] = "127.0.0.1:783",
    allow_tell: Annotated[
        bool, typer.Option("--allow-tell", help="Let every client train the model.")
    ] = False,
    per_user: Annotated[
        bool, typer.Option("--per-user", help="Use the layer of the user that spamc -u names.")
    ] = False,
    trial: options.Trial = False,
    model: options.Model = None,
    user: options.User = None,
    jobs: options.Jobs = None,
    max_size: Annotated[
        int, typer.Option(min=1, max=2**40, metavar="BYTES", help="Refuse a larger message.")
    ] = MAX_MESSAGE_BYTES,
    max_connections: Annotated[
        int, typer.Option(min=1, metavar="N", help="Open connections for each process.")
    ] = 512,
    timeout: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="Close a connection idle for this long.")
    ] = 30,
) -> None:
    """Answer spamc, Exim and other clients of SpamAssassin's spamd.

    \b
    Example:
      spamnb serve --listen 127.0.0.1:7830 &
      spamc -p 7830 < email.eml
    """
    if per_user and user is not None:
        raise typer.BadParameter("give --per-user or --user, not both")

    def open_filter() -> SpamFilter:
        return SpamFilter(model, user=user, must_exist=model is not None and not allow_tell)

    settings = Settings(
        open_filter=open_filter,
        is_per_user=per_user,
        is_trial=trial,
        allow_tell=allow_tell,
        max_message_bytes=max_size,
        max_connections=max_connections,
        idle_timeout_seconds=timeout,
    )
    configure_logging()
    run_daemon(listen, jobs or os.process_cpu_count() or 1, settings)
