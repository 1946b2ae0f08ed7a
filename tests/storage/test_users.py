"""Each user's layer over the site's model, on every kind of store."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import pytest

from spamnb import SpamFilter
from spamnb.errors import InputError
from spamnb.models.maintenance import reset_model, verify_model
from spamnb.storage import packed_table
from spamnb.storage.schema import TABLES
from spamnb.storage.transaction import Transaction
from spamnb.topics.model import TopicModel
from spamnb.training.administration import count_messages_by_user, describe_model
from tests.mails import make_message
from tests.storage.helpers import INITIAL_COUNTS, PROBE, compute_scores, verify_and_count


def teach_ham_as_spam(model):
    for number in range(8):
        model.learn(make_message("ham", number), "spam")


def read_tables(model):
    with model.store.begin_read_transaction() as transaction:
        return {name: set(transaction.execute(f"SELECT * FROM {name}")) for name in TABLES}


def test_user_training_changes_no_other_score(location):
    with SpamFilter(location) as site:
        ann, bob, new_user = map(site.select_user, ["ann", "bob", "new"])
        bob.learn(PROBE, "ham")
        expected = [compute_scores(model) for model in (site, bob, new_user)]
        assert compute_scores(ann) == expected[0] == expected[2] != expected[1]
        teach_ham_as_spam(ann)
        assert ann.forget(make_message("ham", 0))
        assert not ann.forget(make_message("spam", 0))  # The site's message is not hers.
        assert [compute_scores(model) for model in (site, bob, new_user)] == expected
        assert compute_scores(ann) != expected[0]
        assert (ann.messages, bob.messages, new_user.messages) == ({"spam": 7}, {"ham": 1}, {})
    assert verify_and_count(location) == INITIAL_COUNTS
    assert list(count_messages_by_user(location)) == ["ann", "bob"]


def test_site_training_reaches_users(location):
    with SpamFilter(location) as site, SpamFilter(location, user="ann") as ann:
        ann.learn(make_message("ham", 100), "ham")
        initial_score = ann.classify(make_message("spam", 500)).score
        site.learn(PROBE, "ham")
        assert ann.classify(make_message("spam", 500)).score < initial_score


def test_user_counts_move_from_one_row_to_buckets_as_they_grow(model_location, monkeypatch):
    monkeypatch.setattr(packed_table, "MAX_PACKED_CELLS", 60)
    messages = [make_message(label, number) for number in range(8) for label in ("ham", "spam")]
    layouts = []
    with (
        SpamFilter(model_location, user="ann", textbook=True) as ann,
        SpamFilter(":memory:", textbook=True) as expected,
    ):
        for operation in (lambda m, raw: m.learn(raw, "ham"), SpamFilter.forget):
            for message in messages:
                assert operation(ann, message) == operation(expected, message)
                assert compute_scores(ann) == compute_scores(expected)
                tables = read_tables(ann)
                layouts.append([name for name in ("packed_counts", "counts") if tables[name]])
            verify_model(ann)
    assert [layout for layout, _ in groupby(layouts)] == [["packed_counts"], ["counts"], []]


def test_concurrent_new_users_get_separate_layers(location):
    barrier, users = threading.Barrier(6), [f"user{index}" for index in range(6)]

    def learn_message(user):
        with SpamFilter(location, user=user) as model:
            barrier.wait()
            model.learn(PROBE, "ham")

    with ThreadPoolExecutor(len(users)) as pool:
        list(pool.map(learn_message, users))
    assert count_messages_by_user(location) == {user: {"ham": 1, "spam": 0} for user in users}
    assert verify_and_count(location) == INITIAL_COUNTS


def test_user_names_are_data(model_location, tmp_path):
    names = ["../x", "x'; DROP TABLE layers;--", "%s ?", "张三", "a\0b", "a", "A", "\udcff", "0"]
    with SpamFilter(model_location, starter=False) as site:
        for index, name in enumerate(names):
            site.select_user(name).learn(make_message("ham", index), "ham")
        assert site.messages == {}
    assert count_messages_by_user(model_location) == {name: {"ham": 1, "spam": 0} for name in names}
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] in ([], ["mail.model"])


@pytest.mark.parametrize("name", ["", "x" * 513, b"ann"])
def test_invalid_user_name_is_refused(name):
    with pytest.raises(InputError, match="user"):
        SpamFilter(":memory:", user=name)


def test_reset_of_user_deletes_exactly_their_rows(location):
    with SpamFilter(location) as site:
        site.select_user("bob").learn(PROBE, "ham")
        expected = read_tables(site)
        ann = site.select_user("ann")
        teach_ham_as_spam(ann)
        ann.block_senders("example.org")
        with ann.begin_write_transaction() as view:
            view.layer.scans.write_records("source", {"ham": bytes(24)})
        assert compute_scores(ann) != compute_scores(site)
        reset_model(ann)
        assert read_tables(site) == expected
        assert compute_scores(ann) == compute_scores(site)


def test_commands_count_list_and_delete_users(location, cli):
    def run_command(command, **options):
        return cli(*command.split(), "--model", location, **options)

    with SpamFilter(location) as site:
        teach_ham_as_spam(site.select_user("ann"))
        site.select_user("bob\x1b").learn(PROBE, "ham")
    assert json.loads(run_command("info --user ann --json").out)["messages"]["spam"] == 8
    assert describe_model(location)["users"] == 2
    listing = run_command("info --users").out
    assert listing == "ann            0 ham, 8 spam\nbob\ufffd           1 ham, 0 spam\n"
    assert "no data" in run_command("model reset --user nobody --yes").out
    assert "8 messages of ann" in run_command("model reset --user ann", stdin=b"y\n").err
    assert list(count_messages_by_user(location)) == ["bob\x1b"]
    assert verify_and_count(location) == INITIAL_COUNTS
    assert "61 messages of the site and" in run_command("model reset", stdin=b"y\n").err
    assert (verify_and_count(location), count_messages_by_user(location)) == ({}, {})


def test_user_of_topic_model_is_refused(tmp_path):
    with TopicModel(tmp_path / "m") as model:
        model.learn(b"a rocket", "space")
    with pytest.raises(InputError, match="only a spam model has users"):
        describe_model(tmp_path / "m", "ann")


def test_classify_needs_few_statements(location, monkeypatch):
    """Each statement is a round trip to a database server."""
    statements = []

    def record_statements(method):
        def execute(transaction, statement, *parameters):
            statements.append(statement)
            return method(transaction, statement, *parameters)

        return execute

    def count_statements(user):
        statements.clear()
        site.select_user(user).classify(PROBE)
        return len(statements)

    with SpamFilter(location) as site:
        for _ in range(50):
            site.classify(PROBE)
        with SpamFilter(location, user="ann") as ann:
            ann.learn(PROBE, "ham")  # Must leave the site's counts cached.
        for name in ("execute", "select_in"):
            monkeypatch.setattr(Transaction, name, record_statements(getattr(Transaction, name)))
        assert count_statements(None) == 1
        assert count_statements("ann") <= 4
        assert count_statements("new") <= 3
