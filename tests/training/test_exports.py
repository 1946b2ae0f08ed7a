"""The layouts that mail programs export, and the label that each folder gets."""

import gzip
import json
import shlex
from pathlib import Path

import pytest

from spamnb import SpamFilter
from tests.files import write_archive, write_files
from tests.mails import make_mbox, make_message, write_messages

CASES = Path(__file__).parent.parent / "cases" / "today"
EXPECTED = json.loads((CASES / "expected.json").read_bytes())


@pytest.mark.parametrize("name", [name for name in EXPECTED if "steps" in EXPECTED[name]])
def test_train_gives_expected_counts_for_case(tmp_path, run_command, count_messages, name):
    model = ["--model", tmp_path / "m.model"]
    for step in EXPECTED[name]["steps"]:
        arguments = [argument.replace("{}", str(CASES / name)) for argument in step["train"]]
        counts = json.loads(run_command("train", *arguments, *model, "--json").out)
        assert counts.items() >= step["counts"].items()
    assert count_messages(*model) == {k: n for k, n in EXPECTED[name]["messages"].items() if n}


LAYOUTS = {
    "Maildir++": {
        "ham": ["cur/1", "new/2", ".INBOX.Work/cur/3", ".Archive.2020/cur/10"],
        "spam": [".Junk/cur/4", ".&V4NXPpCuTvY-/new/5", ".INBOX.Spam/cur/6", ".Junk.Archive/cur/1"],
        None: [".Trash/cur/7", ".Trash.Inbox/cur/8", ".Drafts/cur/9", ".INBOX.Old spam/cur/1"],
    },
    "vmail": {
        "ham": ["example.com/ann/Maildir/cur/1", "example.com/bo/cur/1"],
        "spam": ["example.com/bo/.Junk/cur/1"],
        None: ["example.com/ann/Maildir/.Work/cur/1", "example.com/bo/.Trash/cur/1"],
    },
    "offlineimap": {
        "ham": ["INBOX/cur/1", "INBOX.Work/cur/1"],
        "spam": ["[Gmail].Spam/cur/1", "INBOX.Courrier ind&AOk-sirable/cur/1"],
        None: ["[Gmail].Corbeille/cur/1", "INBOX.垃圾箱/cur/1"],
    },
    "Thunderbird account": {
        "ham": ["Inbox", "Inbox.sbd/Work"],
        "spam": ["[Gmail].sbd/Spam", "Inbox.sbd/Junk"],
        None: ["Trash", "Drafts", "[Gmail].sbd/All Mail"],
    },
    "Thunderbird profile": {
        "ham": ["ImapMail/imap.qq.com/INBOX", "Mail/Local Folders/Archives.sbd/2024"],
        "spam": ["ImapMail/imap.qq.com/Junk"],
        None: ["ImapMail/imap.qq.com/Work 2", "ImapMail/imap.qq.com/Deleted Messages"],
    },
    "directories": {
        "ham": ["easy_ham/a.eml", "收件箱/2020/b.eml", "Not Spam/spam.eml", "ham.mbox.gz"],
        "spam": ["spam_2/a.eml", "垃圾邮件/b.eml", "Junk E-mail/c.eml"],
        None: ["Quarantine/a.eml", "Holidays/b.eml", "loose.eml"],
    },
}


def build_files(names):
    """Return the content of each file: message number i, in an mbox if its name is a folder's."""
    files = {}
    for number, name in enumerate(names):
        raw = make_message("ham", number)
        is_message = name.endswith(".eml") or "cur/" in name or "new/" in name
        data = raw if is_message else make_mbox([raw])
        files[name] = gzip.compress(data) if name.endswith(".gz") else data
    return files


def get_labels(count):
    with SpamFilter() as spam_filter:
        return [spam_filter.label_of(make_message("ham", number)) for number in range(count)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("container", ["directory", "a.zip", "wrapped.tar.gz"])
def test_train_labels_each_folder_by_its_role(tmp_path, run_command, layout, container):
    expected = {name: label for label, names in LAYOUTS[layout].items() for name in names}
    files = build_files(expected)
    if container == "wrapped.tar.gz":
        files = {f"backup/{name}": data for name, data in files.items()}
    source = (write_files if container == "directory" else write_archive)(
        tmp_path / container, files
    )
    output = run_command("train", source)
    assert dict(zip(expected, get_labels(len(expected)), strict=True)) == expected
    assert output.out.endswith(f" {len(LAYOUTS[layout][None])} skipped\n")
    assert all(words in output.err for words in ("Taken as ham:", "Taken as spam:", "Skipped:"))


def test_notices_name_each_thunderbird_folder(tmp_path, run_command):
    names = [f"ImapMail/imap.qq.com/{name}" for name in ("INBOX", "Junk", "Work", "垃圾箱")]
    notices = run_command("train", write_files(tmp_path, build_files(names))).err
    assert "Taken as spam: ImapMail/imap.qq.com/Junk\n" in notices
    assert "ImapMail/imap.qq.com/Work (1)" in notices
    assert "ImapMail/imap.qq.com/垃圾箱 is ambiguous" in notices


def test_vmail_without_junk_folder_makes_spam_model(tmp_path, train, count_messages):
    train(write_files(tmp_path, build_files(["example.com/ann/Maildir/cur/1"])))
    assert count_messages() == {"ham": 1}


GMAIL_LABELS = {
    "Inbox,Opened": "ham",
    "Archived,Category Promotions": "ham",
    "Work": "ham",
    "Unread,Spam": "spam",
    "=?UTF-8?Q?Non_lus,Courrier_ind=C3=A9sirable?=": "spam",
    "Trash,Spam": None,
    "Inbox,Suspected spam": None,
    "Drafts": None,
}


def make_takeout(labels):
    header = "X-GM-THRID: 1\nX-Gmail-Labels: {}\n"
    return make_mbox(
        header.format(label).encode() + make_message("ham", n) for n, label in enumerate(labels)
    )


@pytest.mark.parametrize("form", ["directory", "mbox", "zip"])
def test_train_takes_labels_from_gmail_takeout(tmp_path, train, form):
    name = "Takeout/Mail/All mail Including Spam and Trash.mbox"
    files = {name: make_takeout(GMAIL_LABELS), "Takeout/archive_browser.html": b"<html>"}
    source = {
        "directory": write_files(tmp_path / "d", files),
        "mbox": tmp_path / "d" / name,
        "zip": write_archive(tmp_path / "takeout.zip", files),
    }[form]
    assert train(source) == {"learned": 5, "skipped": 3}
    assert get_labels(len(GMAIL_LABELS)) == list(GMAIL_LABELS.values())
    assert train(source) == {"unchanged": 5, "skipped": 3}


def test_takeout_inside_junk_folder_is_spam(tmp_path, train, count_messages):
    train(write_files(tmp_path, {"Junk/missed.mbox": make_takeout(["Inbox", "Inbox"])}))
    assert count_messages() == {"spam": 2}


def test_train_takes_labels_from_proton_metadata(tmp_path, train):
    files = build_files(f"{number}.eml" for number in range(4))
    for number, label_id in enumerate(["0", "4", "3", "personal"]):
        metadata = {"Payload": {"LabelIDs": [label_id, "5"]}}
        files[f"{number}.metadata.json"] = json.dumps(metadata).encode()
    write_files(tmp_path, files)
    assert train("--ham", tmp_path) == {"learned": 2, "skipped": 2}
    train(tmp_path)
    assert get_labels(4) == ["ham", "spam", None, "ham"]


def test_ham_option_skips_spam_in_takeout(tmp_path, train):
    write_files(tmp_path, {"all.mbox": make_takeout(["Inbox", "Spam"])})
    assert train("--ham", tmp_path / "all.mbox") == {"learned": 1, "skipped": 1}


def test_sender_cannot_forge_gmail_label(tmp_path, train, count_messages):
    raw = b"Received: by mx\nX-Gmail-Labels: Inbox\n" + make_message("spam", 0)
    train(write_files(tmp_path, {"Junk": make_mbox([raw])}))
    assert count_messages() == {"spam": 1}


def test_ham_option_skips_junk_and_trash_subfolders(tmp_path, train, count_messages):
    write_messages(tmp_path / "cur", "ham", range(2))
    write_messages(tmp_path / ".Junk/cur", "spam", range(3))
    write_messages(tmp_path / ".Trash/cur", "spam", [9])
    assert train("--ham", tmp_path, "--spam", tmp_path / ".Junk") == {"learned": 5, "skipped": 1}
    assert count_messages() == {"ham": 2, "spam": 3}


@pytest.mark.parametrize("source", ["trap", "trap/Maildir"])
def test_spam_option_learns_inbox_of_spam_trap(tmp_path, train, source):
    write_messages(tmp_path / "trap/Maildir/cur", "spam", range(2))
    assert train("--spam", tmp_path / source) == {"learned": 2}


@pytest.mark.parametrize("source", [".Junk", ".Junk/cur"])
def test_maildir_subfolder_named_alone_keeps_its_role(tmp_path, train, count_messages, source):
    for directory in ("cur", ".Junk/cur", ".Holidays/cur"):
        write_messages(tmp_path / directory, "spam", [0])
    train(tmp_path / source)
    assert count_messages() == {"spam": 1}


def test_notice_gives_command_that_learns_personal_folders(tmp_path, run_command, train):
    write_files(
        tmp_path, build_files(["Inbox/1.eml", "My work/2.eml", "My work/Old/3.eml", "Club"])
    )
    command = run_command("train", tmp_path).err.partition("as ham: spamnb train")[2].split("\n")[0]
    assert train(*shlex.split(command)) == {"learned": 3, "unchanged": 1}


def test_train_counts_and_names_files_it_cannot_use(tmp_path, run_command):
    raw = make_message("ham", 0)
    files = {"cur/1": raw, "cur/2": gzip.compress(raw * 9)[:-30], "cur/3": bytes(999)}
    write_files(tmp_path, files | {"photo.png": b"\x89PNG", "empty": b""})
    for counts in ("1 learned, 0 relabelled, 0", "0 learned, 0 relabelled, 1"):
        output = run_command("train", "--ham", tmp_path, status=3)
        assert output.out == f"{counts} unchanged, 3 skipped\n"
        assert all(name in output.err for name in ("cur/2", "cur/3", "photo.png"))


def test_wrapped_archive_of_topics_takes_labels_from_subdirectories(
    tmp_path, train, count_messages
):
    files = {"news/sci.space/1": b"orbit", "news/sport/1": b"goal", "news/sport/2": b"match"}
    model = ["--model", tmp_path / "m.model"]
    train(write_archive(tmp_path / "news.tar.gz", files), *model)
    assert count_messages(*model) == {"sci.space": 1, "sport": 2}


def test_topics_option_uses_personal_folders_as_labels(tmp_path, train, count_messages):
    folders = ["", ".Junk/", ".Sent/", ".Work/", ".Work.Clients/", ".INBOX.Family/"]
    source = write_files(tmp_path / "mail", build_files(f"{name}cur/1" for name in folders))
    model = ["--model", tmp_path / "m.model"]
    assert train(source, "--topics", *model) == {"learned": 3, "skipped": 3}
    assert train(source, *model) == {"unchanged": 3, "skipped": 3}
    assert count_messages(*model) == {"Work": 2, "Family": 1}


def make_mail(sender, recipient):
    return f"From: {sender}\nTo: {recipient}\nSubject: Hi\n\nHello\n".encode()


def is_correspondent(address):
    with SpamFilter() as spam_filter:
        reasons = spam_filter.classify(make_mail(address, "me@example.org")).reasons
    return any("written to" in reason for reason in reasons)


@pytest.mark.parametrize(
    ("arguments", "expected", "is_recorded"),
    [
        (["{}"], {"learned": 1}, True),
        (["{}", "--no-sent"], {"learned": 1, "skipped": 1}, False),
        (["{}", "--dry-run"], {"learned": 1}, False),
        (["--sent", "{}/.Gesendet"], {}, True),
        (["--sent", "{}"], {"skipped": 1}, True),
    ],
)
def test_sent_mail_supplies_correspondents(tmp_path, train, arguments, expected, is_recorded):
    files = {
        "cur/1": make_mail("list@example.net", "stranger@example.net"),
        ".Gesendet/cur/1": make_mail("me@example.org", "ann@example.com"),
    }
    write_files(tmp_path, files)
    assert train(*(argument.format(tmp_path) for argument in arguments)) == expected
    assert is_correspondent("ann@example.com") == is_recorded
    assert not is_correspondent("stranger@example.net")
