"""`spamnb imap`: filter an account on a provider's server."""

import os
import signal
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated
lazy import subprocess

import typer

from spamnb.cli import options
from spamnb.cli.output import sanitize_text
from spamnb.errors import InputError
lazy from spamnb.cli.log import configure_logging
lazy from spamnb.delivery.imap.account import Account
lazy from spamnb.delivery.imap.learner import Learner
lazy from spamnb.delivery.imap.synchronizer import WatchOptions
lazy from spamnb.delivery.imap.watcher import watch_account
lazy from spamnb.spam.filter import SpamFilter

PASSWORD_VARIABLE = "SPAMNB_IMAP_PASSWORD"


class Security(StrEnum):
    TLS = "tls"
    STARTTLS = "starttls"
    NONE = "none"


def run_command(
    host: Annotated[str, typer.Option(help="The IMAP server.")],
    user: Annotated[str, typer.Option(help="The login name.")],
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The default is 993 for tls, else 143.")
    ] = None,
    security: Annotated[Security, typer.Option(help="none is for loopback only.")] = Security.TLS,
    ca_file: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Trust these certificates instead."),
    ] = None,
    password_command: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help=f"Prints the password. Or set {PASSWORD_VARIABLE}."),
    ] = None,
    oauth2: Annotated[
        bool, typer.Option("--oauth2", help="The password is an XOAUTH2 access token.")
    ] = False,
    junk: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="The junk folder, if it is not found.")
    ] = None,
    existing: Annotated[
        bool,
        typer.Option("--existing", help="On the first run, classify unread mail."),
    ] = False,
    no_sent: Annotated[
        bool, typer.Option("--no-sent", help="Do not learn correspondents from the Sent folder.")
    ] = False,
    interval: Annotated[
        int, typer.Option(min=1, max=1500, metavar="SECONDS", help="The longest wait for a pass.")
    ] = 30,
    once: Annotated[bool, typer.Option("--once", help="Make one pass and stop.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would be done, and change nothing.")
    ] = False,
    model: options.Model = None,
    layer: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Use this person's layer over the site's model."),
    ] = None,
) -> None:
    """Watch an IMAP account: move spam to Junk, and learn from the mail that you move.

    The first run trains on the newest mail in the Inbox and Junk, and moves none of it.

    \b
    Example:
      spamnb imap --host imap.example.com --user ann --password-command 'pass show mail'
    """
    account = Account(
        host, port, user, security, ca_file, oauth2, lambda: _read_password(password_command)
    )
    watch_options = WatchOptions(
        junk_name=junk,
        interval_seconds=interval,
        once=once,
        classify_existing=existing,
        read_sent=not no_sent,
    )
    configure_logging()
    # A pass can be interrupted anywhere, so a stop signal is not a failure.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), SpamFilter(model, user=layer) as spam_filter:
        learner = Learner(spam_filter, layer or user, _print_progress, dry_run)
        watch_account(account, learner, watch_options)


def _print_progress(line: str) -> None:
    print(sanitize_text(line), flush=True)


def _read_password(shell_command: str | None) -> str:
    text = os.environ.get(PASSWORD_VARIABLE, "")
    if shell_command is not None:
        process = subprocess.run(shell_command, shell=True, stdout=subprocess.PIPE)
        if process.returncode:
            raise InputError(f"the password command failed with status {process.returncode}")
        text = process.stdout.decode("utf-8-sig", errors="replace")
    # Password managers print notes on the lines after the password.
    if password := text.partition("\n")[0].removesuffix("\r"):
        return password
    raise InputError(f"no password: set {PASSWORD_VARIABLE} or give --password-command")
