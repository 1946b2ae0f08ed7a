"""Retraining on sources that change: --dry-run, --sync and --force."""

import gzip
import os
import pty
import shutil
import subprocess
import sys

import pytest

from spamnb import SpamFilter
from spamnb.training import apply
from tests.mails import make_mbox, make_message, write_messages


@pytest.fixture
def mail(tmp_path, train):
    """A trained set of 12 ham and 12 spam."""
    write_messages(tmp_path / "mail/Inbox", "ham", range(12))
    write_messages(tmp_path / "mail/Junk", "spam", range(12))
    train(tmp_path / "mail")
    return tmp_path / "mail"


def test_dry_run_predicts_counts_and_changes_nothing(mail, run_command, private_home):
    shutil.move(mail / "Inbox/ham0.eml", mail / "Junk")
    (mail / "Inbox/ham1.eml").unlink()
    write_messages(mail / "Inbox", "ham", [20, 21])
    model_path = private_home / "data/spamnb/spam.model"
    contents = model_path.read_bytes()
    output = run_command("train", mail, "--sync", "--dry-run")
    assert model_path.read_bytes() == contents
    assert f"Would relabel ham as spam: {mail}/Junk/ham0.eml" in output.err
    assert output.out == "2 learned, 1 relabelled, 22 unchanged, 0 skipped, 1 forgotten\n"
    assert run_command("train", mail, "--sync").out == output.out


def test_train_calibrates_after_its_last_transaction(tmp_path, train, monkeypatch):
    monkeypatch.setattr(apply, "_COMMIT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(apply, "MAX_BATCH_EXAMPLES", 10)
    write_messages(tmp_path / "mail/Inbox", "ham", range(12))
    write_messages(tmp_path / "mail/Junk", "spam", range(12))
    assert train(tmp_path / "mail") == {"learned": 24}
    with SpamFilter() as model, model.begin_read_transaction() as view:
        assert view.layer.totals.learning_state["fitted_counts"] == {"ham": 12, "spam": 12}


def test_dry_run_creates_no_model(tmp_path, train):
    inbox = write_messages(tmp_path / "Inbox", "ham", range(2))
    assert train("--ham", inbox, "--dry-run", "--model", tmp_path / "a/m") == {"learned": 2}
    assert list(tmp_path.iterdir()) == [inbox]


def test_mass_relabel_is_refused_without_force(mail, run_command, train):
    swapped = ["--spam", mail / "Inbox", "--ham", mail / "Junk"]
    write_messages(mail / "Inbox", "ham", [20])
    assert "24 of the model's 24" in run_command("train", *swapped, status=3).err
    assert train(mail) == {"learned": 1, "unchanged": 24}
    assert train(*swapped, "--force") == {"relabelled": 25}


def test_relabel_of_twenty_or_of_minority_needs_no_force(mail, train, tmp_path):
    write_messages(tmp_path / "a", "spam", range(12))
    assert train("--ham", tmp_path / "a") == {"relabelled": 12}
    write_messages(mail / "Inbox", "ham", range(60))
    train(mail)
    assert train("--spam", write_messages(tmp_path / "b", "ham", range(25))) == {"relabelled": 25}


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 3)])
def test_mass_relabel_asks_on_terminal(mail, answer, status):
    command = [sys.executable, "-m", "spamnb", "train", "--spam", "Inbox", "--ham", "Junk"]
    controller, terminal = pty.openpty()
    try:
        os.write(controller, answer)
        completed_process = subprocess.run(
            command, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE, cwd=mail, timeout=60
        )
    finally:
        os.close(controller)
        os.close(terminal)
    assert completed_process.returncode == status
    assert (b"24 relabelled" in completed_process.stdout) == (status == 0)


def test_sync_forgets_messages_removed_before_earlier_runs(
    mail, run_command, train, count_messages
):
    (mail / "Junk/spam0.eml").unlink()
    for _ in range(2):
        assert "1 message. --sync" in run_command("train", mail).err
    assert train(mail, "--sync") == {"unchanged": 23, "forgotten": 1}
    assert "--sync" not in run_command("train", mail).err
    assert count_messages() == {"ham": 12, "spam": 11}


def test_sync_keeps_corrections_and_messages_of_other_sources(mail, train, tmp_path):
    train("--ham", write_messages(tmp_path / "other", "ham", [0, 30]))
    train("--spam", mail / "Junk/spam0.eml")
    for name in ("Inbox/ham0.eml", "Junk/spam0.eml", "Junk/spam1.eml"):
        (mail / name).unlink()
    assert train(mail, "--sync") == {"unchanged": 21, "forgotten": 1}


def test_sync_of_subfolder_keeps_rest_of_set(mail, train):
    assert train("--ham", mail / "Inbox", "--sync") == {"unchanged": 12}


def test_sync_of_set_keeps_folder_that_was_named_with_own_label(mail, train):
    train(mail, "--ham", write_messages(mail / "Work", "ham", [40, 41]))
    assert train(mail, "--sync") == {"unchanged": 24, "skipped": 2}


@pytest.mark.parametrize("fault", ["missing", "empty", "truncated", "broken link"])
def test_sync_forgets_nothing_from_unreadable_source(tmp_path, train, fault):
    inbox, junk = write_messages(tmp_path / "Inbox", "ham", range(3)), tmp_path / "Junk"
    data = gzip.compress(make_mbox(make_message("spam", n) for n in range(9)))
    arguments = ["--ham", inbox, "--spam", junk, "--sync"]

    def restore_junk():
        shutil.rmtree(junk, ignore_errors=True)
        junk.mkdir()
        (junk / "old.gz").write_bytes(data)
        write_messages(junk, "spam", [20])

    restore_junk()
    train(*arguments)
    (junk / "old.gz").unlink()
    (junk / "spam20.eml").unlink()
    (inbox / "ham0.eml").unlink()
    if fault == "missing":
        junk.rmdir()
    elif fault == "truncated":
        (junk / "old.gz").write_bytes(data[:20])
    elif fault == "broken link":
        (junk / "old.gz").symlink_to("unmounted")
    assert train(*arguments, status=3)["forgotten"] == 1
    restore_junk()
    (junk / "spam20.eml").unlink()
    assert train(*arguments) == {"unchanged": 11, "forgotten": 1}


@pytest.mark.parametrize(
    ("folder", "ham_count"),
    [("Work", 13), ("Archive", 13), ("Papierkorb", 12), ("Quarantine", 12), ("Old junk", 12)],
)
def test_spam_moved_to_personal_folder_becomes_ham(mail, train, count_messages, folder, ham_count):
    (mail / folder).mkdir()
    shutil.move(mail / "Junk/spam0.eml", mail / folder)
    train(mail)
    assert count_messages() == {"ham": ham_count, "spam": 24 - ham_count}


def test_message_moved_to_personal_folder_survives_sync_and_can_move_back(mail, train):
    write_messages(mail / "Work", "ham", [50])
    moved_path = shutil.move(mail / "Junk/spam0.eml", mail / "Work")
    assert train(mail) == {"relabelled": 1, "unchanged": 23, "skipped": 1}
    for _ in range(2):
        assert train(mail, "--sync") == {"unchanged": 24, "skipped": 1}
    shutil.move(moved_path, mail / "Junk")
    assert train(mail) == {"relabelled": 1, "unchanged": 23, "skipped": 1}
