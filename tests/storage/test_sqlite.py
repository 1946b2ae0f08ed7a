"""Faults that are particular to a model in a file."""

import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from spamnb import SpamFilter, TextClassifier
from spamnb.errors import InputError, ModelError
from spamnb.mail.digest import compute_message_digest
from spamnb.storage import store
from spamnb.storage.sqlite import SqliteDatabase
from spamnb.tokenization import hashing
from spamnb.topics.model import TopicModel
from tests.mails import make_labelled_messages, make_mbox, make_message, write_messages
from tests.storage.helpers import (
    INITIAL_COUNTS,
    PROBE,
    compute_scores,
    create_trained_model,
    make_noise,
    open_in_subprocess,
    run_script,
    verify_and_count,
)

INDEX_BITS = int(hashing.INDEX_BITS)
LEARN_PROBE = "model.learn(make_message('spam', 999), 'ham').learned"


@pytest.fixture(scope="module")
def larger_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("larger") / "new.model"
    with SpamFilter(path, textbook=True) as spam_filter:
        spam_filter.partial_fit(make_noise(100), ["ham", "spam"] * 50)
    return path


@pytest.fixture
def large_sources(tmp_path):
    """Options that train on enough mail to need workers."""
    for label in ("ham", "spam"):
        messages = (make_message(label, number, 150) for number in range(100, 800))
        (tmp_path / label).write_bytes(make_mbox(messages))
    return ["--ham", tmp_path / "ham", "--spam", tmp_path / "spam"]


def limit_file_size(max_bytes):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))


def run_unprivileged(prefix, *arguments):
    command = [*prefix, sys.executable, "-m", "spamnb", *arguments, "-"]
    return subprocess.run(command, input=PROBE.decode(), capture_output=True, text=True)


def read_directory(directory):
    """Return the contents of all its files, read by another process so that no lock is lost."""
    return subprocess.check_output(["cat", *directory.iterdir()])


def get_stored_keys(model):
    with model.begin_read_transaction() as view:
        rows = view.layer.log.read_features([m.id for m in view.layer.log.read_retained()])
    return {key for row in rows for key in row.keys.tolist()}


def find_traces(keys, contents):
    """Return the keys that occur in a message's features, or in a cell of any of 256 classes."""
    return [
        key
        for key in keys
        if key.to_bytes(8, "little") in contents
        or (key << INDEX_BITS).to_bytes(8, "little")[1:] in contents
    ]


def test_new_model_is_private_and_one_file_at_rest(tmp_path):
    path = create_trained_model(tmp_path / "new" / "mail.model", 1)
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(path.parent.iterdir()) == [path]


def test_copy_of_open_model_has_every_update(model_path, tmp_path):
    with open_in_subprocess(model_path) as evaluate:
        evaluate(LEARN_PROBE)
        copy_path = shutil.copy(model_path, tmp_path)
    assert verify_and_count(copy_path) == {"ham": 31, "spam": 30}


@pytest.mark.skipif(sys.platform != "linux", reason="needs open file description locks")
def test_reading_model_as_mail_keeps_writers_exclusive(model_path):
    with SpamFilter(model_path) as spam_filter:
        with spam_filter.begin_write_transaction() as view:
            model_path.read_bytes()
            run_script("SpamFilter(location).close()", model_path)
            assert Path(f"{model_path}-wal").exists()
            view.layer.scans.write_records("source", {"ham": bytes(24)})
        with open_in_subprocess(model_path) as evaluate:
            evaluate(LEARN_PROBE)
        spam_filter.learn(make_message("spam", 100), "spam")
    assert verify_and_count(model_path) == {"ham": 31, "spam": 31}


def test_train_on_directory_that_contains_its_model(cli, tmp_path):
    path = create_trained_model(write_messages(tmp_path / "ham", "ham", range(100, 110)) / "filter")
    with open_in_subprocess(path) as evaluate:
        evaluate(LEARN_PROBE)
        assert cli("train", "--ham", path.parent, "--model", path).out.startswith("10 learned")
        evaluate("model.learn(make_message('spam', 100), 'spam').learned")
    assert verify_and_count(path) == {"ham": 41, "spam": 31}


@pytest.mark.parametrize("is_log_empty", [True, False])
@pytest.mark.parametrize("first_user", ["new process", "open process", "closing process"])
def test_model_replaced_under_open_process_is_intact(
    model_path, larger_model, first_user, is_log_empty
):
    new_path = shutil.copy(larger_model, model_path.parent)
    with open_in_subprocess(model_path) as evaluate:
        with SpamFilter(model_path) as reader:
            if is_log_empty:
                evaluate(LEARN_PROBE)
            else:
                with reader.begin_read_transaction():
                    evaluate(LEARN_PROBE)
        assert (os.path.getsize(f"{model_path}-wal") == 0) == is_log_empty
        os.replace(new_path, model_path)
        if first_user == "new process":
            assert verify_and_count(model_path) == {"ham": 50, "spam": 50}
        if first_user != "closing process":
            assert evaluate("model.messages") == {"ham": 50, "spam": 50}
            evaluate(LEARN_PROBE)
    expected_ham_count = 50 + (first_user != "closing process")
    assert verify_and_count(model_path) == {"ham": expected_ham_count, "spam": 50}


def test_model_replaced_after_process_is_killed_is_intact(model_path, larger_model):
    with open_in_subprocess(model_path) as evaluate:
        evaluate(LEARN_PROBE)
        evaluate.process.kill()
    os.replace(shutil.copy(larger_model, model_path.parent), model_path)
    assert verify_and_count(model_path) == {"ham": 50, "spam": 50}


def test_model_overwritten_under_idle_process_is_reopened(model_path, larger_model):
    with open_in_subprocess(model_path) as evaluate:
        evaluate(LEARN_PROBE)
        shutil.copyfile(larger_model, model_path)
        evaluate(LEARN_PROBE)
    assert verify_and_count(model_path) == {"ham": 51, "spam": 50}


def test_write_to_replaced_model_is_not_acknowledged(model_path, larger_model):
    with (
        SpamFilter(model_path) as spam_filter,
        pytest.raises(ModelError, match="was replaced"),
        spam_filter.begin_write_transaction(),
    ):
        os.replace(shutil.copy(larger_model, model_path.parent), model_path)
    assert verify_and_count(model_path) == {"ham": 50, "spam": 50}


def leave_update_in_log(path):
    with open_in_subprocess(path) as evaluate:
        with SpamFilter(path) as reader, reader.begin_read_transaction():
            evaluate(LEARN_PROBE)
        evaluate.process.kill()
    assert os.path.getsize(f"{path}-wal")


def test_log_of_killed_process_is_recovered(model_path):
    leave_update_in_log(model_path)
    assert verify_and_count(model_path) == {"ham": 31, "spam": 30}


def test_log_of_deleted_model_is_not_replayed(model_path):
    leave_update_in_log(model_path)
    model_path.unlink()
    assert verify_and_count(create_trained_model(model_path, 1)) == {"ham": 1, "spam": 1}


@pytest.mark.parametrize("has_erase_budget", [True, False])
def test_forget_leaves_no_feature_hash(tmp_path, monkeypatch, has_erase_budget):
    if not has_erase_budget:
        monkeypatch.setattr(store, "_ERASE_BUDGET_SECONDS", -1000)
    messages = [
        " ".join(f"m{index}w{number}" for number in range(200)).encode() for index in range(80)
    ]
    with SpamFilter(tmp_path / "m", textbook=True) as model, open_in_subprocess(tmp_path / "m"):
        for message in messages:  # Single updates split pages, which leaves copies of rows.
            model.learn(message, "ham")
        initial_keys = get_stored_keys(model)
        assert len(find_traces(sorted(initial_keys)[:50], read_directory(tmp_path))) == 50
        model.forget_digests(list(map(compute_message_digest, messages[:20:2])))
        forgotten_keys = initial_keys - get_stored_keys(model)
        if not has_erase_budget:
            model.close()
        assert len(forgotten_keys) == 2000
        assert find_traces(forgotten_keys, read_directory(tmp_path)) == []


def test_forget_leaves_no_digest_or_folder_name(model_path, cli, tmp_path):
    directory = write_messages(tmp_path / "confidential", "ham", [100])
    traces = [b"confidential", compute_message_digest(make_message("ham", 100))]
    with open_in_subprocess(model_path):
        cli("train", "--ham", directory, "--model", model_path)
        assert all(trace in read_directory(model_path.parent) for trace in traces)
        cli("forget", directory, "--model", model_path)
        assert not any(trace in read_directory(model_path.parent) for trace in traces)


def test_forget_leaves_no_name_of_emptied_label(tmp_path):
    with TopicModel(tmp_path / "m") as model:
        texts = [b"a diagnosis", b"a debt", b"a rocket", b"a goal"]
        model.partial_fit(texts, ["medical", "money", "space", "sport"])
        assert all(map(model.forget, texts[:2]))
        estimator = TextClassifier.load(tmp_path / "m").partial_fit(["a tune"], ["music"])
        assert estimator.predict(["goal", "tune"]).tolist() == ["sport", "music"]
        assert b"medical" not in read_directory(tmp_path)
        model.learn(b"a cake", "food")
        assert model.classify(b"cake").label == "food"
    assert verify_and_count(tmp_path / "m") == {"food": 1, "space": 1, "sport": 1}


def test_train_learns_message_again_after_it_is_forgotten_from_mbox(model_path, cli, tmp_path):
    messages = [make_message("ham", number) for number in range(100, 103)]
    (tmp_path / "inbox").write_bytes(make_mbox(messages))
    cli("train", "--ham", tmp_path / "inbox", "--model", model_path)
    with SpamFilter(model_path) as spam_filter:
        assert spam_filter.forget(messages[1])
    output = cli("train", "--ham", tmp_path / "inbox", "--model", model_path).out
    assert output.startswith("1 learned, 0 relabelled, 2 unchanged")


@pytest.mark.parametrize(("file_mode", "directory_mode"), [(0o400, 0o700), (0o600, 0o500)])
def test_read_only_model_is_read_and_nothing_is_left(
    model_path, unprivileged, file_mode, directory_mode
):
    model_path.chmod(file_mode)
    model_path.parent.chmod(directory_mode)
    assert run_unprivileged(unprivileged, "classify", "--model", model_path).stdout[:4] == "spam"
    process = run_unprivileged(unprivileged, "train", "--model", model_path, "--ham")
    assert (process.returncode, f"{model_path}: Permission denied" in process.stderr) == (3, True)
    assert list(model_path.parent.iterdir()) == [model_path]


def test_read_only_process_follows_writer(model_path, unprivileged):
    if not unprivileged:
        pytest.skip("needs root, to write a file that the reader cannot")
    model_path.chmod(0o400)
    with open_in_subprocess(model_path, unprivileged) as evaluate:
        with SpamFilter(model_path) as writer:
            writer.learn(PROBE, "ham")
            assert evaluate("model.messages") == {"ham": 31, "spam": 30}
            writer.learn(PROBE, "spam")
        assert evaluate("model.messages") == {"ham": 30, "spam": 31}


def test_leftover_read_only_log_does_not_block_writer(model_path, unprivileged):
    for suffix in ("-wal", "-shm"):
        Path(f"{model_path}{suffix}").touch(mode=0o400)
    Path(f"{model_path}-shm").chmod(0o600)
    Path(f"{model_path}-shm").write_bytes(bytes(32768))
    Path(f"{model_path}-shm").chmod(0o400)
    assert run_unprivileged(unprivileged, "train", "--model", model_path, "--ham").returncode == 0
    assert verify_and_count(model_path) == {"ham": 31, "spam": 30}


@pytest.mark.parametrize("is_directory", [True, False])
def test_inaccessible_model_reports_permission_denied(model_path, unprivileged, is_directory):
    inaccessible_path = model_path.parent if is_directory else model_path
    inaccessible_path.chmod(0)
    process = run_unprivileged(unprivileged, "classify", "--model", model_path)
    inaccessible_path.chmod(0o700)
    assert (process.returncode, process.stderr) == (3, f"spamnb: {model_path}: Permission denied\n")


def test_classify_reads_model_when_disk_is_full(model_path, cli):
    options = {"stdin": PROBE, "preexec_fn": limit_file_size(0)}
    assert cli("classify", "-", "--model", model_path, **options).out.startswith("spam")
    assert list(model_path.parent.iterdir()) == [model_path]
    assert verify_and_count(model_path) == INITIAL_COUNTS


def test_learn_rolls_back_when_disk_is_full(model_path):
    script = """
import resource
from tests.storage.helpers import make_noise
with SpamFilter(location) as model:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, hard_limit))
    try:
        model.partial_fit(make_noise(100), ["ham", "spam"] * 50)
    except SpamnbError as error:
        print(error)
    resource.setrlimit(resource.RLIMIT_FSIZE, (hard_limit, hard_limit))
    model.learn(b"one more", "ham")
"""
    output = run_script(script, model_path)
    assert output.startswith(str(model_path))
    assert "disk full" in output
    assert verify_and_count(model_path) == {"ham": 31, "spam": 30}


def test_failed_first_write_leaves_no_file(tmp_path):
    with SpamFilter(tmp_path / "m") as spam_filter:
        with pytest.raises(InputError):
            spam_filter.learn(PROBE, "eggs")
        assert list(tmp_path.iterdir()) == []
        spam_filter.learn(PROBE, "spam")
    assert verify_and_count(tmp_path / "m") == {"spam": 1}


def test_failed_first_write_keeps_update_of_other_writer(tmp_path, monkeypatch):
    def create_and_learn(database, initialize):
        create(database, initialize)
        with SpamFilter(database.path) as other_writer:
            other_writer.learn(PROBE, "spam")

    create = SqliteDatabase.create
    monkeypatch.setattr(SqliteDatabase, "create", create_and_learn)
    with SpamFilter(tmp_path / "m") as spam_filter, pytest.raises(InputError):
        spam_filter.learn(PROBE, "eggs")
    assert verify_and_count(tmp_path / "m") == {"spam": 1}


def test_failed_backup_leaves_no_file(model_path, cli, tmp_path):
    target = tmp_path / "backups" / "copy.model"
    options = {"status": 3, "preexec_fn": limit_file_size(40_000)}
    assert str(target) in cli("model", "backup", target, "--model", model_path, **options).err
    assert list(target.parent.iterdir()) == []


def test_sigint_stops_train_that_waits_for_lock(model_path, large_sources, cli, tmp_path):
    with closing(sqlite3.connect(model_path, isolation_level=None)) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        command = [sys.executable, "-m", "spamnb", "train", "--model", model_path, *large_sources]
        with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as trainer:
            with pytest.raises(subprocess.TimeoutExpired):
                trainer.wait(timeout=5)
            os.killpg(trainer.pid, signal.SIGINT)
            assert b"Traceback" not in trainer.stderr.read()
    assert trainer.returncode == 130
    assert verify_and_count(model_path) == INITIAL_COUNTS
    cli("train", "--model", model_path, *large_sources)
    assert verify_and_count(model_path) == {"ham": 730, "spam": 730}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("text", "not a spamnb model"),
        ("empty", "not a spamnb model"),
        ("PRAGMA application_id = 1", "not a spamnb model"),
        ("PRAGMA user_version = 99", "upgrade spamnb"),
        ("truncated", "is damaged"),
        ("overwritten", "is damaged"),
    ],
)
def test_invalid_file_is_reported_and_unchanged(model_path, cli, fault, cause):
    original = model_path.read_bytes()
    corrupt_contents = {
        "text": b"notes\n" * 99,
        "empty": b"",
        "truncated": original[: len(original) // 2],
        "overwritten": original[:4096].ljust(len(original), b"\xaa"),
    }
    if fault in corrupt_contents:
        model_path.write_bytes(corrupt_contents[fault])
    else:
        with closing(sqlite3.connect(model_path)) as connection:
            connection.execute(fault)
    expected = model_path.read_bytes()
    for command in ("classify -", "train --spam -", "model reset --yes"):
        assert cause in cli(*command.split(), "--model", model_path, stdin=PROBE, status=3).err
    assert model_path.read_bytes() == expected


def test_flipped_bit_is_detected_or_changes_no_score(model_path):
    original, rng, detected_count = model_path.read_bytes(), random.Random(0), 0
    messages = make_labelled_messages(30)[0]
    with SpamFilter(model_path) as spam_filter:
        expected = spam_filter.classify_many(messages)
    for _ in range(100):
        corrupt_contents = bytearray(original)
        corrupt_contents[rng.randrange(len(original))] ^= 1 << rng.randrange(8)
        model_path.write_bytes(corrupt_contents)
        try:
            verify_and_count(model_path)
        except ModelError:
            detected_count += 1
            continue
        with SpamFilter(model_path) as spam_filter:
            assert spam_filter.classify_many(messages) == expected
    assert detected_count > 15


def test_library_and_commands_work_without_posix_modules(tmp_path):
    script = """
import runpy, sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
sys.argv[0] = "spamnb"
runpy.run_module("spamnb", run_name="__main__")
"""
    path = tmp_path / "mail.model"
    for command in ("train --spam -", "classify -", f"model backup {tmp_path}/copy", "--help"):
        arguments = [sys.executable, "-c", script, *command.split()]
        environment = os.environ | {"SPAMNB_MODEL": str(path)}
        process = subprocess.run(arguments, input=PROBE, capture_output=True, env=environment)
        assert process.returncode == 0, process.stderr
    with SpamFilter(path) as original, SpamFilter(tmp_path / "copy") as copy:
        assert (copy.messages, compute_scores(copy)) == ({"spam": 1}, compute_scores(original))
