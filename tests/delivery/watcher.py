"""Run the IMAP watcher against a test server."""

from spamnb import SpamFilter
from spamnb.delivery.imap.account import Account
from spamnb.delivery.imap.learner import Learner
from spamnb.delivery.imap.synchronizer import WatchOptions
from spamnb.delivery.imap.watcher import watch_account
from tests.delivery.servers import SPAMNB, run_process


def make_arguments(server, model):
    address = ["--host", "127.0.0.1", "--port", server.port, "--security", "none"]
    return ["imap", *address, "--user", server.user, "--model", model]


def run_watcher(server, model, *options):
    command = [SPAMNB, *make_arguments(server, model), *options]
    return run_process(command, model.with_suffix(".log"))


def run_one_pass(server, model, on_progress=print, **options):
    """Do what `--once` does, but in this process, which is faster."""
    account = Account(
        "127.0.0.1", server.port, server.user, "none", None, False, lambda: server.password
    )
    with SpamFilter(model) as spam_filter:
        learner = Learner(spam_filter, server.user, on_progress, dry_run=False)
        watch_account(account, learner, WatchOptions(once=True, **options))


def get_labels(model, *messages, user=None):
    with SpamFilter(model, user=user) as spam_filter:
        return [spam_filter.label_of(message) for message in messages]
