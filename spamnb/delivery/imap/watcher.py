"""Keep an account filtered: make a pass, wait for a change, and reconnect after a failure."""

import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from imapclient.exceptions import IMAPClientError
from platformdirs import user_data_path

from spamnb.delivery.imap.account import Account
from spamnb.delivery.imap.learner import Learner
from spamnb.delivery.imap.mailbox import Mailbox
from spamnb.delivery.imap.synchronizer import ImapSynchronizer, WatchOptions
from spamnb.errors import SpamnbError
from spamnb.storage.imap_journal import ImapJournal, lock_account, open_journal

MAX_RETRY_DELAY_SECONDS = 300
# Bounds the rate of passes if a server reports changes continuously.
MIN_WAIT_SECONDS = 1

logger = logging.getLogger(__name__)


def watch_account(account: Account, learner: Learner, options: WatchOptions) -> None:
    """Run until interrupted, unless `options.once`. If the first connection fails, raise."""
    should_retry, retry_delay = False, 1
    with _open_account_journal(account, learner) as journal:
        while True:
            try:
                with account.open_session() as client:
                    mailbox = Mailbox(client, options.junk_name)
                    synchronizer = ImapSynchronizer(mailbox, journal, learner, options)
                    if not options.once:
                        logger.info("watching INBOX and %s", mailbox.junk)
                        should_retry = True
                    while (has_backlog := synchronizer.synchronize_account()) or not options.once:
                        if not has_backlog:
                            _wait_for_change(mailbox, options.interval_seconds)
                        retry_delay = 1
                return
            except (OSError, IMAPClientError, SpamnbError) as error:
                if not should_retry:
                    raise SpamnbError(f"{account.host}: {error}") from error
                logger.warning("%s: %s; trying again in %d s", account.host, error, retry_delay)
            time.sleep(retry_delay)
            retry_delay = min(2 * retry_delay, MAX_RETRY_DELAY_SECONDS)


def _wait_for_change(mailbox: Mailbox, timeout: float) -> None:
    earliest_end_time = time.monotonic() + MIN_WAIT_SECONDS
    mailbox.wait_for_change(timeout)
    time.sleep(max(earliest_end_time - time.monotonic(), 0))


@contextmanager
def _open_account_journal(account: Account, learner: Learner) -> Iterator[ImapJournal]:
    """Open the account's journal, with a lock that excludes a second watcher."""
    spam_filter = learner.spam_filter
    # A model on PostgreSQL has no directory. Its `location` contains no password.
    prefix = spam_filter.path or user_data_path("spamnb") / _hash_name(spam_filter.store.location)
    port = None if account.port in (143, 993) else account.port  # These two are one server.
    account_hash = _hash_name(f"{account.user} {account.host} {port}".lower())
    account_path = Path(f"{prefix}.imap-{account_hash}")
    # Each layer needs its own first run, but two watchers would learn each other's moves.
    layer_suffix = "" if spam_filter.user is None else f"-{_hash_name(spam_filter.user)}"
    path = Path(f"{account_path}{layer_suffix}")
    lock = nullcontext() if learner.dry_run else lock_account(Path(f"{account_path}.lock"))
    with lock, open_journal(path, learner.dry_run) as journal:
        yield journal


def _hash_name(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]
