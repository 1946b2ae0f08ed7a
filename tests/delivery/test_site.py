"""A site with several users and several daemons, driven through the real spamc."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from spamnb import SpamFilter
from spamnb.delivery.verdict import GTUBE
from tests.delivery.servers import (
    make_message,
    make_newsletter,
    run_daemon,
    train_model,
    wait_until,
)
from tests.delivery.spamd_client import format_request, send_request
from tests.delivery.watcher import get_labels

HAM, SPAM = make_message("ham", 100), make_message("spam", 100)
NEWSLETTERS = [make_newsletter(number) for number in range(8)]


# The messages from 300 separate perfectly, so their model has a raised spam threshold.
@pytest.mark.parametrize("first_number", [0, 300], ids=["overlapping", "separated"])
def test_per_user_training_changes_only_that_users_scores(
    tmp_path, model_location, spamc, cli, first_number
):
    model = train_model(model_location, first_number)

    def compute_exact_scores(user):
        with SpamFilter(model, user=user) as spam_filter:
            return [verdict.score for verdict in spam_filter.classify_many(messages)]

    messages = [*NEWSLETTERS, HAM, SPAM]
    with run_daemon(tmp_path, "--model", model, "--allow-tell", "--per-user") as server:

        def get_reports(user):
            return [spamc(server, "-R", "-u", user, message=raw) for raw in messages]

        spamc(server, "-L", "ham", "-u", "bob", message=make_message("ham", 101))
        users = ("bob", "new user", None)
        reports, scores = get_reports("bob"), list(map(compute_exact_scores, users))
        assert not any(b"spamnb: spam" in report for report in reports[:8])
        for newsletter in NEWSLETTERS:
            spamc(server, "-L", "spam", "-u", "ann", message=newsletter)
        assert [b"spamnb: spam" in report for report in get_reports("ann")[:8]] == [True] * 8
        assert get_reports("bob") == reports
    assert list(map(compute_exact_scores, users)) == scores
    assert scores[1] == scores[2]
    for user, is_spam in (("ann", True), ("bob", False)):
        output = cli("filter", "--model", model, "--user", user, stdin=NEWSLETTERS[0]).stdout
        assert (b"X-Spam-Flag: YES" in output) == is_spam


@pytest.mark.parametrize("user", ["../../etc/x", "'; DROP TABLE users; --", "李 Ann"])
def test_per_user_name_is_only_data(tmp_path, model, spamc, user):
    with run_daemon(
        tmp_path, "--model", model, "--allow-tell", "--per-user", "--jobs", 1
    ) as server:
        spamc(server, "-L", "spam", "-u", user, message=HAM)
    assert get_labels(model, HAM, user=user) + get_labels(model, HAM) == ["spam", None]


def test_per_user_request_without_user_reads_but_cannot_train_site(tmp_path, model):
    tell = format_request(HAM, b"TELL", b"Message-class: spam\r\nSet: local\r\n")
    with run_daemon(
        tmp_path, "--model", model, "--allow-tell", "--per-user", "--jobs", 1
    ) as server:
        assert b"Spam: True" in send_request(server, format_request(SPAM))
        assert b" 76 TELL needs a User header" in send_request(server, tell)
    assert get_labels(model, HAM) == [None]


def test_report_gives_reason_and_block_applies_without_training(tmp_path, spamc):
    model, blocked = tmp_path / "new.model", b"From: shop@bad.test\nSubject: Lunch\n\nAt noon?\n"
    with SpamFilter(model) as spam_filter:
        spam_filter.block_senders("bad.test")
        spam_filter.allow_senders("ann@friend.test")
    with run_daemon(tmp_path, "--model", model, "--jobs", 1) as server:
        assert spamc(server, "-R", message=blocked).endswith(
            b"\n* this sender is on the block list\n"
        )
        assert float(spamc(server, "-c", message=blocked, status=1).split(b"/")[0]) >= 5
        spamc(server, "-c", message=b"From: ann@friend.test\n\n" + GTUBE, status=1)


def test_two_daemons_lose_no_update_across_database_restart(tmp_path, postgresql, spamc, cli):
    url = train_model(postgresql.create_url())
    options = ("--model", url, "--allow-tell", "--per-user", "--jobs", 2)
    acknowledged, stop_event = [], threading.Event()
    (tmp_path / "second").mkdir()

    def write_messages(writer_index):
        """Like a mail server, repeat a request only if it is deferred."""
        user, label = f"user{writer_index % 3}", ("ham", "spam")[writer_index % 2]
        number = 1000 * (writer_index + 1)
        while not stop_event.is_set():
            message, number = make_message(label, number), number + 1
            server = servers[number % 2]

            def send_correction(server=server, message=message):
                process = spamc(server, "-L", label, "-u", user, message=message, status=None)
                return process.returncode == 0 and process.stdout.startswith(b"Message ")

            wait_until(send_correction)
            acknowledged.append((user, message, label))

    with (
        run_daemon(tmp_path, *options) as first,
        run_daemon(tmp_path / "second", *options) as second,
        ThreadPoolExecutor(8) as executor,
    ):
        servers = (first, second)
        writers = executor.map(write_messages, range(8))
        try:
            wait_until(lambda: len(acknowledged) >= 24)
            postgresql.restart()
            count_at_restart = len(acknowledged)
            wait_until(lambda: len(acknowledged) >= count_at_restart + 24)
        finally:
            stop_event.set()
        list(writers)
        spamc(first, "-L", "spam", "-u", "ann", message=HAM)
        assert spamc(second, "-y", "-u", "ann", message=HAM) == b"SPAMNB_SPAM"
    with SpamFilter(url) as site:
        assert all(
            site.select_user(user).label_of(raw) == label for user, raw, label in acknowledged
        )
        counts = [site.select_user(f"user{index}").messages for index in range(3)]
    assert sum(sum(count.values()) for count in counts) == len(acknowledged)
    cli("model", "check", "--model", url)


def test_mail_is_deferred_or_passed_while_database_is_down(tmp_path, postgresql, spamc, cli):
    url = train_model(postgresql.create_url())
    with run_daemon(tmp_path, "--model", url, "--allow-tell", "--jobs", 1) as server:
        assert spamc(server, "-y", message=SPAM) == b"SPAMNB_SPAM"
        with postgresql.suspend_service():
            assert send_request(server, format_request(SPAM)).startswith(b"SPAMD/1.0 75 ")
            assert spamc(server, "-L", "spam", message=SPAM, status=None).returncode != 0
            assert spamc(server, "-E", message=SPAM, should_fall_back=True) == SPAM
            processes = [
                cli("filter", "--model", url, stdin=b"X-Spam-Flag: YES\n" + SPAM),
                cli("filter", url, stdin=SPAM),
                cli("serve", "--listen", "127.0.0.1:0", "--model", url, status=3),
            ]
        assert spamc(server, "-y", message=SPAM) == b"SPAMNB_SPAM"
    assert [process.stdout for process in processes] == [SPAM, SPAM, b""]
    for log in (server.read_log(), *(process.err for process in processes)):
        assert "postgresql://" in log
        assert postgresql.password not in log
