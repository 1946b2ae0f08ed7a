import gzip
import random

import pytest

from spamnb.mail import archives, compression
from spamnb.mail.files import read_messages
from tests.files import list_names, read_all, write_archive, write_files
from tests.mails import make_mbox, make_message

MAIL = make_message("ham", 0)
NAMES = ["a.zip", "a.tar", "a.tar.gz", "a.tar.bz2", "a.tar.xz", "a.tar.zst"]


@pytest.mark.parametrize("name", NAMES)
def test_archive_gives_same_messages_as_directory(tmp_path, name):
    files = dict.fromkeys(["cur/1", ".Junk/cur/2", "tmp/3", "subscriptions", ".git/config"], MAIL)
    files |= {"Old.mbox": make_mbox([MAIL] * 2), "cur/4": gzip.compress(MAIL), "a.png": b"\x89PNG"}
    expected = sorted(list_names(write_files(tmp_path / "tree", files)))
    assert len(expected) == 5
    assert sorted(list_names(write_archive(tmp_path / name, files))) == expected


def test_member_name_is_a_source(tmp_path):
    path = write_archive(tmp_path / "a.zip", {"Inbox/1.eml": b"one", "Inbox/2.eml": b"two"})
    assert read_all(path / "Inbox/2.eml") == ({f"{path}/Inbox/2.eml": b"two"}, [])


def test_zip_folder_names_may_be_in_legacy_encoding(tmp_path):
    path = write_archive(tmp_path / "a.zip", {"XXXXXXXX\\1.eml": MAIL})
    path.write_bytes(path.read_bytes().replace(b"XXXXXXXX", "垃圾邮件".encode("gbk")))
    [message] = read_messages(str(path), pytest.fail)
    assert message.folder.names == ("垃圾邮件",)


def test_member_paths_cannot_leave_archive(tmp_path):
    path = write_archive(tmp_path / "a.tar", {"../../x.eml": MAIL, "/top/y.eml": MAIL})
    assert list_names(path) == ["x.eml", "top/y.eml"]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("fraction", [0.5, 0.61])
def test_truncated_archive_is_reported(tmp_path, name, fraction):
    files = {f"{number}.eml": make_message("ham", number) for number in range(200)}
    path = write_archive(tmp_path / name, files)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    messages, errors = read_all(path)
    assert errors
    assert set(messages.values()) <= set(files.values())


@pytest.mark.parametrize("name", NAMES[:3])
def test_corrupt_archive_gives_messages_or_errors(tmp_path, name):
    path = write_archive(tmp_path / name, {f"Inbox/{number}.eml": MAIL for number in range(3)})
    original, rng = path.read_bytes().rstrip(b"\0") + bytes(4), random.Random(0)
    for _ in range(300):
        data = bytearray(original)
        data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
        assert any(read_all(path))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_expansion_limit_applies_to_all_members_together(tmp_path, monkeypatch, name):
    monkeypatch.setattr(compression, "EXPANSION_ALLOWANCE_BYTES", 2**20)
    files = {f"{number}.eml": MAIL + b"a" * 2**19 for number in range(20)}
    messages, errors = read_all(write_archive(tmp_path / name, files))
    assert 0 < len(messages) < 20
    assert "100 times its size" in errors[-1]


@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
def test_archive_with_too_many_members_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(archives, "MAX_ARCHIVE_MEMBERS", 2)
    messages, [error] = read_all(write_archive(tmp_path / name, dict.fromkeys("abc", MAIL)))
    assert (messages, "over 2 members" in error) == ({}, True)


def test_office_document_is_not_an_archive_of_mail(tmp_path):
    path = write_archive(tmp_path / "a.zip", {"[Content_Types].xml": b"<a/>", "word/a.xml": MAIL})
    messages, [error] = read_all(path.rename(tmp_path / "a.docx"))
    assert (messages, "neither" in error) == ({}, True)
