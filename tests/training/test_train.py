import json
import os
import shutil
from pathlib import Path

import pytest

from spamnb import SpamFilter
from spamnb.features.extractor import EXTRACTOR_VERSION
from spamnb.mail.digest import compute_message_digest
from spamnb.spam.features import MailExtractor
from spamnb.training import message_source, scan
from tests.files import write_files
from tests.mails import make_mbox, make_message, write_messages


@pytest.fixture(params=["labelled set", "named folders", "separate runs"])
def scheduled_training(request, tmp_path, train):
    """Three ways to run the same nightly training over Inbox and Junk."""
    inbox = write_messages(tmp_path / "mail/Inbox", "ham", range(3))
    junk = write_messages(tmp_path / "mail/Junk", "spam", range(3))
    runs = {
        "labelled set": [[tmp_path / "mail"]],
        "named folders": [["--ham", inbox, "--spam", junk]],
        "separate runs": [["--ham", inbox], ["--spam", junk]],
    }[request.param]

    def run():
        counts = [train(*arguments) for arguments in runs]
        return tuple(sum(run.get(name, 0) for run in counts) for name in ("learned", "relabelled"))

    assert run() == (6, 0)
    return run, inbox, junk


def get_label(raw):
    with SpamFilter() as spam_filter:
        return spam_filter.label_of(raw)


def test_train_relabels_moved_message_in_both_directions(scheduled_training):
    run, inbox, junk = scheduled_training
    assert run() == (0, 0)
    raw = make_message("ham", 0)
    (inbox / "ham0.eml").unlink()
    (junk / "17:2,S").write_bytes((b"X-Spam-Flag: YES\nStatus: RO\n" + raw).replace(b"\n", b"\r\n"))
    assert (run(), get_label(raw)) == ((0, 1), "spam")
    shutil.move(junk / "17:2,S", inbox)
    assert (run(), get_label(raw)) == ((0, 1), "ham")


@pytest.mark.parametrize("number", [0, 50], ids=["seen before", "just arrived"])
def test_correction_prevails_until_message_moves(scheduled_training, train, number):
    run, inbox, junk = scheduled_training
    path, raw = (
        write_messages(inbox, "ham", [number]) / f"ham{number}.eml",
        make_message("ham", number),
    )
    train("--spam", path)
    assert (run(), run(), get_label(raw)) == ((0, 0), (0, 0), "spam")
    moved = shutil.move(path, junk)
    assert run() == (0, 0)
    shutil.move(moved, inbox)
    assert (run(), get_label(raw)) == ((0, 1), "ham")


def test_correction_from_copy_prevails_over_folder(scheduled_training, train, tmp_path):
    run, _, _ = scheduled_training
    assert train("--ham", "-", stdin=make_message("spam", 0)) == {"relabelled": 1}
    assert train("--ham", write_messages(tmp_path / "rescued", "spam", [1])) == {"relabelled": 1}
    assert run() == (0, 0)


def test_correction_prevails_when_folder_is_named_differently(tmp_path, train):
    inbox = write_messages(tmp_path / "Inbox", "ham", range(2))
    train(tmp_path)
    train("--spam", "-", stdin=make_message("ham", 0))
    assert train("--ham", inbox) == {"unchanged": 2}


def test_train_relabels_messages_on_each_correction(tmp_path, train):
    directory = write_messages(tmp_path / "some", "ham", range(2))
    train("--ham", directory)
    for option in ("--spam", "--ham", "--spam"):
        assert train(option, directory) == {"relabelled": 2}
    for option in ("--ham", "--spam", "--ham"):
        assert train(option, directory / "ham0.eml") == {"relabelled": 1}


def test_train_reports_and_skips_message_under_both_labels(tmp_path, train, run_command):
    inbox, junk = (
        write_messages(tmp_path / "Inbox", "ham", [0, 1]),
        write_messages(tmp_path / "Junk", "spam", [0]),
    )
    train(tmp_path)
    shutil.copy(inbox / "ham0.eml", junk)
    for _ in range(2):
        output = run_command("train", tmp_path)
        assert "both labels" in output.err
        assert "0 relabelled, 2 unchanged, 1 skipped" in output.out
    (inbox / "ham0.eml").unlink()
    assert train(tmp_path) == {"relabelled": 1, "unchanged": 2}


def test_train_rereads_changed_mbox(tmp_path, train):
    mbox = tmp_path / "inbox.mbox"
    mbox.write_bytes(make_mbox(make_message("ham", n) for n in (0, 1, 1)))
    assert train("--ham", mbox) == {"learned": 2, "unchanged": 1}
    assert train("--ham", mbox) == {"unchanged": 3}
    mbox.write_bytes(make_mbox(make_message("ham", n) for n in (2, 0, 1)))
    assert train("--ham", mbox) == {"learned": 1, "unchanged": 2}


def test_train_distinguishes_messages_with_same_message_id(tmp_path, train):
    for number in range(2):
        (tmp_path / f"{number}.eml").write_bytes(b"Message-ID: <1@x>\n\nText %d" % number)
    assert train("--ham", tmp_path) == {"learned": 2}


def test_train_relearns_forgotten_message(tmp_path, train, run_command):
    directory = write_messages(tmp_path / "Inbox", "ham", range(3))
    train(tmp_path)
    output = run_command(
        "forget", directory / "ham0.eml", "-", "--json", stdin=make_message("spam", 0)
    )
    assert json.loads(output.out) == {"forgotten": 1, "unknown": 1}
    assert train(tmp_path) == {"learned": 1, "unchanged": 2}


def test_train_requires_model_option_for_topic_labels(tmp_path, run_command, train):
    write_messages(tmp_path / "set/work", "ham", range(3))
    write_messages(tmp_path / "set" / os.fsdecode("广告邮件".encode("gbk")), "spam", range(3))
    assert "--model" in run_command("train", tmp_path / "set", status=3).err
    model = ["--model", tmp_path / "topics.model"]
    assert train(tmp_path / "set", *model) == {"learned": 6}
    assert run_command("classify", "-", *model, stdin=make_message("spam", 9)).out.startswith(
        "广告邮件"
    )
    assert "topics model" in run_command("train", "--ham", "-", *model, stdin=b"Hi", status=3).err


def test_train_continues_after_unreadable_source(tmp_path, run_command):
    inbox = write_messages(tmp_path / "Inbox", "ham", range(2))
    (inbox / "broken.eml").symlink_to("nowhere")
    (tmp_path / "Junk").mkdir()
    output = run_command(
        "train", "--ham", inbox, "--spam", tmp_path / "Junk", "--spam", "gone", status=3
    )
    assert all(words in output.err for words in ("broken.eml", "no mail in", "gone"))
    assert output.out == "2 learned, 0 relabelled, 0 unchanged, 1 skipped\n"


def test_train_stores_dictionary_in_model(tmp_path, run_command, train):
    words, text = tmp_path / "words.txt", "云图智算平台".encode()
    words.write_text("别的词 5\r云图智算 100\r\n", "utf-8-sig")
    assert (
        "云图智算" not in json.loads(run_command("explain", "-", "--json", stdin=text).out)["words"]
    )
    train("--ham", "-", "--dictionary", words, stdin=text)
    words.unlink()
    output = run_command("explain", "-", "--json", stdin=text)
    assert (json.loads(output.out)["words"], output.err) == (["云图智算", "平台"], "")
    assert (
        "cannot be changed"
        in run_command("train", "--ham", "-", "--textbook", stdin=text, status=3).err
    )


def test_only_message_named_singly_is_a_correction(tmp_path, train):
    inbox = write_messages(tmp_path / "Inbox", "ham", range(3))
    (tmp_path / "spam.mbox").write_bytes(make_mbox(make_message("spam", n) for n in range(2)))
    train("--ham", inbox, "--spam", tmp_path / "spam.mbox")
    assert train("--ham", inbox, "--ham", inbox / "ham1.eml") == {"unchanged": 3}
    with SpamFilter() as spam_filter, spam_filter.begin_read_transaction() as view:
        corrections = [m.digest for m in view.layer.log.read_retained() if m.is_correction]
    assert corrections == [compute_message_digest(make_message("ham", 1))]


def test_correction_can_be_undone_in_scanned_folder(tmp_path, train):
    inbox = write_messages(tmp_path / "Inbox", "ham", range(2))
    (inbox / "ham0.eml").write_bytes(make_mbox([make_message("ham", 0)]))
    train("--ham", inbox)
    for option in ("--spam", "--ham"):
        assert train(option, inbox / "ham0.eml") == {"relabelled": 1}


def test_train_names_model_and_counts_contradicting_corrections(tmp_path, run_command):
    inbox = write_messages(tmp_path / "mail/Inbox", "ham", range(3))
    model = ["--model", tmp_path / "m.model"]
    assert f"Model: {model[1]}" in run_command("train", inbox.parent, *model).err
    run_command("train", "--spam", inbox / "ham0.eml", *model)
    assert "contradict the folders of 1 message" in run_command("train", inbox.parent, *model).err


def test_train_reads_new_files_once_and_unchanged_files_never(tmp_path, train, monkeypatch):
    read_paths, extracted = [], []
    read_messages, extract_features = message_source.read_messages, MailExtractor.extract_features
    monkeypatch.setattr(
        message_source,
        "read_messages",
        lambda path, *args, **kwargs: (
            read_paths.append(path) or read_messages(path, *args, **kwargs)
        ),
    )
    monkeypatch.setattr(
        MailExtractor,
        "extract_features",
        lambda self, raws: extracted.extend(raws) or extract_features(self, raws),
    )
    write_messages(tmp_path / "Inbox", "ham", range(3))
    (tmp_path / "Junk").write_bytes(make_mbox(make_message("spam", n) for n in range(2)))
    train(tmp_path)
    train(tmp_path)
    assert (len(read_paths), len(extracted)) == (4, 5)
    (tmp_path / "Junk").write_bytes(make_mbox(make_message("spam", n) for n in range(3)))
    train(tmp_path)
    assert (len(read_paths), len(extracted)) == (5, 6)


def test_model_is_independent_of_source_layout_and_job_count(tmp_path, cli, train, monkeypatch):
    for label in ("ham", "spam"):
        write_messages(tmp_path / "files" / label, label, range(1700))
        raws = [make_message(label, n) for n in reversed(range(1700))]
        write_files(tmp_path / "mboxes", {label: make_mbox(raws)})
    cli("train", tmp_path / "files", "--jobs", 2, "--model", tmp_path / "a")
    monkeypatch.setattr(scan, "MAX_WORKER_FILE_BYTES", 1000)
    monkeypatch.setattr("spamnb.training.run._MAX_SPOOL_MEMORY_BYTES", 1000)
    train(tmp_path / "mboxes", "--jobs", 1, "--model", tmp_path / "b")
    with SpamFilter(tmp_path / "a") as first, SpamFilter(tmp_path / "b") as second:
        assert first.classify(make_message("spam", 999)) == second.classify(
            make_message("spam", 999)
        )


def test_train_follows_maildir_files_moved_after_listing(tmp_path, train, monkeypatch):
    write_files(tmp_path, {f"new/{n}.x": make_message("ham", n) for n in range(5)})
    (tmp_path / "cur").mkdir()
    scan_sources = scan.Scanner.scan_sources

    def move_then_scan(*arguments):
        for path in list((tmp_path / "new").iterdir()):
            path.rename(tmp_path / "cur" / f"{path.name}:2,RS")
        return scan_sources(*arguments)

    monkeypatch.setattr(scan.Scanner, "scan_sources", move_then_scan)
    assert train(tmp_path) == {"learned": 5}
    assert train(tmp_path) == {"unchanged": 5}


def test_train_ignores_model_inside_source(tmp_path, train):
    inbox = write_messages(tmp_path / "Inbox", "ham", range(2))
    train("--ham", inbox, "--model", inbox / "filter")
    assert train("--ham", inbox, "--model", inbox / "filter") == {"unchanged": 2}


def test_train_and_forget_select_user_layer(tmp_path, train, run_command, count_messages):
    inbox = write_messages(tmp_path / "Inbox", "ham", range(3))
    train(tmp_path)
    assert train("--spam", inbox, "--user", "ann") == {"learned": 3}
    run_command("forget", inbox / "ham0.eml", "--user", "ann")
    with SpamFilter(user="ann") as spam_filter:
        assert spam_filter.messages == {"spam": 2}
    assert count_messages() == {"ham": 3}


def test_format_1_messages_are_recognised_and_extracted_again(tmp_path, train, run_command):
    """The released version wrote this model, from the first three messages of each label."""
    model = shutil.copy(Path(__file__).parent / "formats/1-spam.model", tmp_path)
    inbox = write_messages(tmp_path / "mail/Inbox", "ham", range(3))
    junk = write_messages(tmp_path / "mail/Junk", "spam", range(3))
    assert train("--ham", junk / "spam0.eml", "--model", model) == {"relabelled": 1}
    output = run_command("forget", inbox / "ham1.eml", "--model", model)
    assert output.out == "1 forgotten, 0 unknown\n"
    counts = train(tmp_path / "mail", "--model", model)
    assert counts == {"learned": 1, "unchanged": 5}
    with SpamFilter(model) as spam_filter, spam_filter.begin_read_transaction() as view:
        assert view.layer.totals.version_counts == {str(EXTRACTOR_VERSION): 6}


def make_report(*raws):
    parts = b"".join(b"--b\nContent-Type: message/rfc822\n\n%b\n" % raw for raw in raws)
    return (
        b"Subject: Fwd\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nSee\n%b--b--\n" % parts
    )


def test_attached_learns_and_forgets_attached_messages(tmp_path, run_command):
    raws = [make_message("spam", n) for n in range(3)]
    reports = {
        "1.eml": make_report(raws[0]),
        "2.eml": make_report(*raws[1:]),
        "3.eml": make_report(),
    }
    write_files(tmp_path, reports)
    output = run_command("train", "--spam", tmp_path, "--attached")
    assert output.out == "3 learned, 0 relabelled, 0 unchanged, 1 skipped\n"
    assert "3.eml: it has no attached message" in output.err
    assert [get_label(raw) for raw in (*raws, reports["1.eml"])] == ["spam"] * 3 + [None]
    assert run_command("forget", tmp_path, "--attached").out == "3 forgotten, 0 unknown\n"
    run_command("train", "--spam", tmp_path / "3.eml", "--attached", status=3)


def test_train_reports_probable_label_errors(tmp_path, run_command):
    inbox = write_messages(tmp_path / "Inbox", "ham", range(150))
    write_messages(tmp_path / "Junk", "spam", range(150))
    assert "mislabelled" not in run_command("train", tmp_path).err
    write_messages(inbox, "spam", range(200, 215))
    output = run_command("train", tmp_path, "--model", tmp_path / "b.model")
    assert f"spamnb mislabelled {tmp_path}" in output.err


def test_counts_stay_constant_when_index_lists_file_twice(tmp_path, train):
    write_messages(tmp_path / "data", "ham", range(2))
    write_files(tmp_path, {"full/index": b"ham ../data/ham0.eml\n" * 2 + b"spam ../data/ham1.eml"})
    train(tmp_path)
    assert [train(tmp_path), train(tmp_path)] == [{"unchanged": 3}] * 2
