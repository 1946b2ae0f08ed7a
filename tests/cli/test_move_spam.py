import errno
import os
from collections import Counter

import pytest

from spamnb import SpamFilter
from tests.conftest import ROOT
from tests.files import write_archive, write_files
from tests.mails import make_mbox, make_message

HAM = make_message("ham", 1)
SPAM = [make_message("spam", number) for number in range(6)]


def read_tree(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def move_spam(run_command, spam_model):
    def run(source, target, *options, status=0):
        arguments = [source, "--move-spam", target, "--model", spam_model, *options]
        return run_command("classify", *arguments, status=status)

    return run


@pytest.fixture(params=["hard links", "another file system", "no hard links"])
def file_system(request, monkeypatch):
    link = os.link

    def link_if_supported(path, new_path):
        if request.param == "no hard links":
            raise OSError(errno.EPERM, "Operation not permitted")
        if os.path.dirname(path) != os.path.dirname(new_path):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        link(path, new_path)

    if request.param != "hard links":
        monkeypatch.setattr(os, "link", link_if_supported)


def test_maildir_spam_moves_from_the_inbox_only(move_spam, tmp_path, file_system):
    unmoved = {"cur/1.h:2,S": HAM, ".Sent/cur/4.h:2,S": SPAM[2], ".Work/cur/5.h:2,S": SPAM[3]}
    write_files(tmp_path, unmoved | {"cur/2.h,U=7:2,RSa": SPAM[0], "new/3.h": SPAM[1]})
    os.utime(tmp_path / "new/3.h", (1000, 1000))
    output = move_spam(tmp_path, tmp_path / ".Junk")
    moved = {".Junk/cur/2.h:2,RS": SPAM[0], ".Junk/new/3.h": SPAM[1]}
    assert read_tree(tmp_path) == unmoved | moved
    assert (tmp_path / ".Junk/new/3.h").stat().st_mtime == 1000
    assert (tmp_path / ".Junk/tmp").stat().st_mode & 0o777 == 0o700
    assert "Sent (1), Work (1)" in output.err
    assert "Moved 2 messages" in output.err
    assert "Moved 0 messages" in move_spam(tmp_path, tmp_path / ".Junk").err


def test_dry_run_prints_the_moves_and_changes_nothing(move_spam, tmp_path):
    write_files(tmp_path, {"in/1.eml": HAM, "in/2.eml": SPAM[0]})
    output = move_spam(tmp_path / "in", tmp_path / "out", "--dry-run", "--only", "spam")
    assert output.out.endswith(f"{tmp_path}/in/2.eml -> {tmp_path}/out/2.eml\n")
    assert "Would move 1 message " in output.err
    assert sorted(os.listdir(tmp_path) + os.listdir(tmp_path / "in")) == ["1.eml", "2.eml", "in"]


def test_taken_name_is_never_overwritten(move_spam, tmp_path, file_system):
    write_files(tmp_path, {"in/a/1.eml": SPAM[0], "in/b/1.eml": SPAM[1], "out/1.eml": SPAM[2]})
    move_spam(tmp_path / "in", tmp_path / "out")
    expected = {"out/1.eml": SPAM[2], "out/1-2.eml": SPAM[0], "out/1-3.eml": SPAM[1]}
    assert read_tree(tmp_path) == expected


def test_symbolic_links_lose_no_message(move_spam, tmp_path):
    write_files(tmp_path, {"in/1.eml": SPAM[0], "out/3.eml": SPAM[1], "store/2.eml": SPAM[2]})
    (tmp_path / "out/1.eml").symlink_to("../in/1.eml")
    (tmp_path / "in/2.eml").symlink_to("../store/2.eml")
    (tmp_path / "in/alias").symlink_to("../out")
    move_spam(tmp_path / "in", tmp_path / "out")
    assert read_tree(tmp_path / "out") == {"1-2.eml": SPAM[0], "2.eml": SPAM[2], "3.eml": SPAM[1]}


@pytest.mark.parametrize("call_count", range(1, 7))
def test_kill_loses_nothing_and_a_second_run_finishes(
    move_spam, tmp_path, monkeypatch, file_system, call_count
):
    """The tree just before each unlink is what a kill at that moment would leave."""
    write_files(tmp_path, {f"in/cur/{n}.h:2,S": raw for n, raw in enumerate(SPAM)})
    unlink, snapshots = os.unlink, []

    def take_snapshot(path):
        snapshots.append(read_tree(tmp_path))
        unlink(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", take_snapshot)
        move_spam(tmp_path / "in", tmp_path / "out")
    snapshot = snapshots[call_count - 1]
    assert set(snapshot.values()) >= set(SPAM)
    restored = write_files(tmp_path / "restored", snapshot)
    for name in snapshot:
        os.utime(restored / name, (1000, 1000))
    move_spam(restored / "in", restored / "out")
    visible = {name: raw for name, raw in read_tree(restored).items() if "/." not in name}
    assert Counter(visible.values()) == Counter(SPAM)
    assert all(name.startswith("out/cur/") for name in visible)


def test_message_renamed_by_a_client_during_the_move_is_followed(move_spam, tmp_path, monkeypatch):
    write_files(tmp_path, {"in/new/1.h": SPAM[0], "in/cur/2.h:2,S": HAM})
    link = os.link

    def link_and_rename(path, new_path):
        link(path, new_path)
        os.rename(path, tmp_path / "in/cur/1.h:2,FS")

    monkeypatch.setattr(os, "link", link_and_rename)
    move_spam(tmp_path / "in", tmp_path / "out")
    assert read_tree(tmp_path) == {"in/cur/2.h:2,S": HAM, "out/new/1.h": SPAM[0]}


def test_read_only_source_keeps_its_message_once(move_spam, tmp_path, monkeypatch):
    files, unlink = {"in/1.eml": SPAM[0]}, os.unlink

    def unlink_outside_source(path):
        if "/in/" in path:
            raise PermissionError(errno.EACCES, "Permission denied")
        unlink(path)

    write_files(tmp_path, files)
    monkeypatch.setattr(os, "unlink", unlink_outside_source)
    assert "cannot move" in move_spam(tmp_path / "in", tmp_path / "out", status=3).err
    assert read_tree(tmp_path) == files


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("one/Inbox", "out", "one/Inbox is an mbox"),
        ("one", "out", "one/Inbox is an mbox"),
        ("numbered", "out", "numbered/00001 is an mbox"),
        ("mail.zip", "out", "mail.zip is an mbox or an archive"),
        ("in", "one/Inbox", "such as an mbox"),
        ("in", "in", "both the source and the target"),
        ("in", "no/out", "there is no directory"),
        ("missing", "out", "cannot move from"),
    ],
)
def test_unsafe_move_is_refused_by_name(move_spam, tmp_path, source, target, cause):
    files = {"one/Inbox": make_mbox(SPAM[:1]), "numbered/00001": make_mbox([SPAM[0], HAM])}
    write_files(tmp_path, files | {"in/1.eml": SPAM[0]})
    write_archive(tmp_path / "mail.zip", {"1.eml": SPAM[0]})
    before = read_tree(tmp_path)
    assert cause in move_spam(tmp_path / source, tmp_path / target, status=3).err
    assert read_tree(tmp_path) == before


def test_topic_model_moves_nothing(run_command, topic_model, tmp_path):
    arguments = [tmp_path, "--move-spam", tmp_path / "out", "--model", topic_model]
    assert "needs a spam model" in run_command("classify", *arguments, status=3).err


def test_starter_alone_moves_only_blocked_senders(run_command, tmp_path):
    spam = (ROOT / "corpora/samples/english-spam.eml").read_bytes()
    write_files(tmp_path, {"in/1.eml": spam, "in/2.eml": SPAM[0]})
    with SpamFilter() as spam_filter:
        spam_filter.block_senders("sender0@example.com")
    output = run_command("classify", tmp_path / "in", "--move-spam", tmp_path / "out")
    assert output.out.startswith("spam")
    assert "starter model alone moves nothing" in output.err
    assert read_tree(tmp_path) == {"in/1.eml": spam, "out/2.eml": SPAM[0]}
