"""What is particular to a model on a database server."""

import itertools
import json
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from spamnb import SpamFilter, SpamnbError
from spamnb.errors import ModelError, UnavailableError
from spamnb.models import classifier
from tests.mails import make_message
from tests.storage.helpers import PROBE, create_trained_model, run_script, verify_and_count


def test_filter_reconnects_after_restart_and_fails_while_server_is_down(postgresql, monkeypatch):
    monkeypatch.setattr(classifier, "RECONNECT_TIMEOUT_SECONDS", 0.3)
    url = create_trained_model(postgresql.create_url())
    with SpamFilter(url) as spam_filter:
        expected = spam_filter.classify(PROBE)
        postgresql.restart()
        assert spam_filter.classify(PROBE) == expected
        with postgresql.suspend_service():
            # An unreachable model is not an empty one, for which the starter would answer.
            for operation in (
                lambda: spam_filter.classify(PROBE),
                lambda: spam_filter.learn(PROBE, "spam"),
                lambda: SpamFilter(url),
            ):
                with pytest.raises(UnavailableError):
                    operation()
        assert spam_filter.classify(PROBE) == expected


def test_eight_writers_lose_no_update_across_restart(postgresql, monkeypatch):
    monkeypatch.setattr(classifier, "RECONNECT_TIMEOUT_SECONDS", 120)
    url = create_trained_model(postgresql.create_url(), textbook=True)
    has_started, has_restarted = threading.Barrier(9), threading.Event()

    def learn_messages(index):
        with SpamFilter(url) as spam_filter:
            has_started.wait()
            for count in itertools.count(1):
                is_last = has_restarted.is_set()
                spam_filter.learn(make_message("spam", 1000 * (index + 1) + count), "spam")
                if is_last:
                    return count

    with ThreadPoolExecutor(8) as pool:
        counts = pool.map(learn_messages, range(8))
        has_started.wait()
        try:
            postgresql.restart()
        finally:
            has_restarted.set()
    assert verify_and_count(url) == {"ham": 30, "spam": 30 + sum(counts)}


def test_model_is_in_own_schema_beside_other_tables(postgresql):
    with psycopg.connect(postgresql.url, autocommit=True) as connection:
        connection.execute("CREATE TABLE messages (body TEXT)")
        create_trained_model(postgresql.url, 1)
        assert connection.execute("SELECT count(*) FROM spamnb.messages").fetchone() == (2,)
        connection.execute("UPDATE spamnb.spamnb_format SET version = 99")
        with pytest.raises(ModelError, match="upgrade spamnb"):
            SpamFilter(postgresql.url)
        connection.execute("DROP SCHEMA spamnb CASCADE; DROP TABLE messages")


def test_commands_print_no_password(postgresql, cli, tmp_path):
    url, other_url = postgresql.create_url(), postgresql.create_url()
    processes = [
        cli("info", "--model", url, status=3),
        cli("train", "--spam", "-", "--model", url, stdin=PROBE),
        cli("model", "backup", other_url, "--model", url),
        cli("model", "backup", other_url, "--model", url, status=3),
        cli("model", "restore", other_url, "--model", url),
        cli("model", "reset", "--model", url, status=3),
        cli("info", "--model", url.replace("/postgres?", "/missing?"), status=3),
        cli("info", "--model", url.replace(postgresql.password, postgresql.password * 2), status=3),
        cli("info", "--json", "--model", url),
    ]
    assert json.loads(processes[-1].out)["path"].startswith("postgresql://spamnb@127.0.0.1:")
    for process in processes:
        assert "127.0.0.1" in process.out + process.err
        assert postgresql.password not in process.out + process.err


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://spamnb:{0}%zz@{1}/postgres",
        "postgresql://spamnb:a@{0}@{1}/postgres",
        "postgresql://spamnb:a/{0}@{1}/postgres",
        "postgresql://spamnb:a/b?{0}@{1}/postgres",
        "postgresql://spamnb:{0}@[{1}/postgres",
        "postgresql://{1}/postgres?password=a&{0}",
        "postgresql://{1}?password={0}@a",
        "postgres://{1}/postgres?user=spamnb&password={0}",
    ],
)
def test_error_for_invalid_url_contains_no_password(postgresql, template):
    password = "hunter2"
    with pytest.raises(SpamnbError) as raised:
        SpamFilter(template.format(password, f"127.0.0.1:{postgresql.port}"))
    assert password not in "".join(traceback.format_exception(raised.value))


def test_missing_driver_names_the_extra(postgresql):
    script = """
sys.modules["psycopg"] = None
try:
    SpamFilter(location)
except SpamnbError as error:
    print(error)
"""
    assert "pip install 'spamnb[postgresql]'" in run_script(script, postgresql.create_url())
