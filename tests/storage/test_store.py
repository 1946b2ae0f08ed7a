"""Transactions, threads and processes, on every kind of store."""

import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait

import pytest

from spamnb import SpamFilter, SpamnbError
from spamnb.errors import InputError, ModelError
from spamnb.models.examples import Example, LabelSource
from spamnb.storage.state import load_state, save_state
from spamnb.topics.model import TopicModel
from spamnb.training.models import read_model_kind
from tests.mails import make_labelled_messages, make_message
from tests.storage.helpers import (
    INITIAL_COUNTS,
    PROBE,
    ROOT,
    compute_scores,
    create_trained_model,
    open_in_subprocess,
    run_script,
    verify_and_count,
)


def learn_in_transaction(spam_filter, view):
    extractor = spam_filter.create_extractor(view.settings, view.extractor_version)
    [features] = extractor.extract_features([PROBE]).split_rows()
    examples = [Example((bytes(16),), "ham", features)]
    spam_filter.learn_examples(view, examples, LabelSource.CORRECTION, extractor.version)


def test_store_scores_as_a_model_in_memory(location):
    with SpamFilter(location) as stored, SpamFilter(":memory:", starter=False) as expected:
        expected.partial_fit(*make_labelled_messages(30))
        assert compute_scores(stored) == compute_scores(expected)


def test_model_is_created_by_first_write_only(model_location):
    with SpamFilter(model_location) as reader, SpamFilter(model_location, starter=False) as writer:
        assert reader.classify(PROBE).starter_only
        assert not writer.forget(PROBE)
        assert read_model_kind(model_location) is None
        with pytest.raises(ModelError, match="there is no model"):
            SpamFilter(model_location, must_exist=True)
        writer.learn(PROBE, "ham")
        assert (reader.messages, reader.settings.starter) == ({"ham": 1}, False)


def test_topic_model_learns_and_forgets(model_location):
    with TopicModel(model_location) as model:
        model.partial_fit(
            [b"rockets launched", b"late goals", b"a cake"], ["space", "足球", "food"]
        )
        assert model.forget(b"a cake")
        assert model.classify(b"more goals").label == "足球"
    assert verify_and_count(model_location) == {"space": 1, "足球": 1}
    with pytest.raises(ModelError, match="is a topics model"):
        SpamFilter(model_location)


def test_saved_state_is_replaced(model_location):
    for value in (1, 2):
        save_state(model_location, "example", {"value": value})
    assert load_state(model_location, "example") == {"value": 2}


def test_failed_write_leaves_model_and_cache_unchanged(location):
    def learn_then_fail():
        with spam_filter.begin_write_transaction() as view:
            learn_in_transaction(spam_filter, view)
            raise KeyboardInterrupt

    with SpamFilter(location) as spam_filter:
        expected = compute_scores(spam_filter)
        with pytest.raises(KeyboardInterrupt):
            learn_then_fail()
        assert (compute_scores(spam_filter), spam_filter.messages) == (expected, INITIAL_COUNTS)
    assert verify_and_count(location) == INITIAL_COUNTS


def test_reader_and_writer_do_not_block_each_other(location):
    with SpamFilter(location) as reader, SpamFilter(location) as writer:
        with writer.begin_write_transaction() as view:
            learn_in_transaction(writer, view)
            assert reader.messages == INITIAL_COUNTS
        with reader.begin_read_transaction() as view:
            writer.learn(PROBE, "spam")
            assert view.layer.log.count_messages() == {"ham": 31, "spam": 30}
        assert reader.messages == {"ham": 31, "spam": 31}


def test_fully_cached_counts_follow_another_writer(location):
    with SpamFilter(location) as reader, SpamFilter(location) as writer:
        initial_scores, *later_scores = (compute_scores(reader) for _ in range(30))
        assert later_scores[-1] == initial_scores
        with reader.begin_read_transaction() as view:
            assert view.layer.counts.table.is_fully_loaded
        writer.learn(PROBE, "ham")
        assert compute_scores(reader) == compute_scores(writer) != initial_scores


def test_learn_inside_classify_many_generator_is_saved(location):
    def iterate_messages():
        for number in range(3):
            spam_filter.learn(make_message("spam", 100 + number), "spam")
            yield PROBE

    with SpamFilter(location) as spam_filter:
        assert len(spam_filter.classify_many(iterate_messages())) == 3
    assert verify_and_count(location) == {"ham": 30, "spam": 33}


def test_nested_transaction_and_expired_view_are_refused(location):
    with SpamFilter(location) as spam_filter:
        with (
            spam_filter.begin_read_transaction() as view,
            pytest.raises(ModelError, match="already in a transaction"),
        ):
            spam_filter.learn(PROBE, "spam")
        with pytest.raises(ModelError, match="after its end"):
            view.layer.log.count_messages()


def test_close_waits_for_other_thread_and_later_calls_raise(location):
    spam_filter = SpamFilter(location)
    with ThreadPoolExecutor(1) as pool:
        with spam_filter.begin_write_transaction() as view:
            closing = pool.submit(spam_filter.close)
            assert wait([closing], timeout=0.2).not_done
            learn_in_transaction(spam_filter, view)
        closing.result()
    assert verify_and_count(location) == {"ham": 31, "spam": 30}
    for method in (spam_filter.classify, spam_filter.forget, spam_filter.label_of):
        with pytest.raises(SpamnbError, match="is closed"):
            method(PROBE)
    spam_filter.close()


def test_concurrent_writers_create_one_model_and_lose_nothing(model_location):
    barrier = threading.Barrier(8)

    def learn_messages(index):
        with SpamFilter(model_location, starter=False) as spam_filter:
            barrier.wait()
            return spam_filter.partial_fit(*make_labelled_messages(10, start=5 * index)).learned

    with ThreadPoolExecutor(8) as pool, SpamFilter(model_location) as reader:
        futures = [pool.submit(learn_messages, index) for index in range(8)]
        while wait(futures, timeout=0.01).not_done:
            assert len(set(reader.messages.values())) <= 1  # Never half of a batch.
    assert sum(future.result() for future in futures) == 90
    assert verify_and_count(model_location) == {"ham": 45, "spam": 45}


@pytest.mark.parametrize("child_model", ["SpamFilter(location)", "inherited"])
def test_fork_loses_no_update_after_parent_closes(location, child_model):
    script = f"""
import subprocess
from spamnb.storage import sqlite_files
from tests.storage.test_store import learn_in_transaction
sqlite_files._HAS_OFD_LOCKS = False  # As on macOS: nothing else then protects the child's log.
inherited = SpamFilter(location)
inherited.learn(make_message("spam", 100), "spam")
(parent_input, child_output), (child_input, parent_output) = os.pipe(), os.pipe()
if os.fork() == 0:
    model = {child_model}
    with model.begin_write_transaction() as view:
        learn_in_transaction(model, view)
        os.write(child_output, b".")
        os.read(child_input, 1)
        if model.path:
            assert os.path.exists(location + "-wal")
    command = [sys.executable, "-m", "spamnb", "train", "--spam", "-", "--model", location]
    subprocess.run(command, input=make_message("spam", 101), capture_output=True, check=True)
    model.learn(make_message("spam", 102), "spam")
    os._exit(0)
os.close(child_output)
os.read(parent_input, 1)
inherited.close()
os.write(parent_output, b".")
sys.exit(os.wait()[1])
"""
    run_script(script, location)
    assert verify_and_count(location) == {"ham": 31, "spam": 33}


def test_child_forked_in_transaction_is_refused_and_parent_commits(location):
    script = """
from tests.storage.test_store import learn_in_transaction
model = SpamFilter(location)
with model.begin_write_transaction() as view:
    learn_in_transaction(model, view)
    if os.fork() == 0:
        for get_model in (lambda: model, lambda: SpamFilter(location)):
            try:
                print(get_model().messages)
            except SpamnbError as error:
                print(error)
        sys.exit()  # Unwinds through the parent's transaction.
    os.wait()
"""
    inherited_result, reopened_result = run_script(script, location).splitlines()
    assert inherited_result.endswith("was in a transaction when this process was forked")
    is_file = not location.startswith("postgresql")
    assert reopened_result == (inherited_result if is_file else str(INITIAL_COUNTS))
    assert verify_and_count(location) == {"ham": 31, "spam": 30}


def test_pickled_filter_reopens_in_worker_process(location):
    messages = make_labelled_messages(2, start=500)[0]
    context = multiprocessing.get_context("spawn")
    with SpamFilter(location, user="ann") as model, ProcessPoolExecutor(1, context) as pool:
        assert pool.submit(model.learn, PROBE, "ham").result().learned == 1
        assert model.messages == {"ham": 1}
        assert list(pool.map(model.classify, messages)) == list(map(model.classify, messages))
        # Warnings are errors, so the copy must close its connection when it is collected.
        assert pickle.loads(pickle.dumps(model)).messages == {"ham": 1}


def test_pickling_model_in_memory_is_refused():
    with SpamFilter(":memory:") as model, pytest.raises(ModelError, match="cannot be pickled"):
        pickle.dumps(model)


def test_open_filter_sees_other_process_training(location):
    with open_in_subprocess(location) as evaluate:
        assert evaluate("model.messages") == INITIAL_COUNTS
        create_trained_model(location, 1, start=100)
        assert evaluate("model.messages") == {"ham": 31, "spam": 31}


def test_killed_trainers_lose_nothing():
    command = [sys.executable, ROOT / "scripts/kill_training.py", "--kills", "4"]
    assert b"4 kills, nothing lost" in subprocess.check_output(command)


def test_model_option_expands_home_directory(cli, private_home, tmp_path):
    cli("train", "--spam", "-", "--model=~/m", stdin=PROBE, cwd=tmp_path)
    cli("model", "backup", "~/copy", "--model=~/m", cwd=tmp_path)
    assert verify_and_count(private_home / "copy") == {"spam": 1}
    assert not (tmp_path / "~").exists()


@pytest.mark.parametrize(
    "command", ["train --spam -", "classify -", "info", "model check", "table fit data.csv"]
)
def test_model_option_refuses_memory(cli, command, tmp_path):
    arguments = [*command.split(), "--model", ":memory:"]
    assert "got ':memory:'" in cli(*arguments, stdin=PROBE, status=3, cwd=tmp_path).err


@pytest.mark.parametrize("url", ["mysql://a:hunter2@h/d", "postgresql+psycopg://a:hunter2@h/d"])
def test_unknown_url_scheme_is_refused_without_password(url):
    with pytest.raises(InputError, match="postgresql://") as raised:
        SpamFilter(url)
    assert "hunter2" not in str(raised.value)
