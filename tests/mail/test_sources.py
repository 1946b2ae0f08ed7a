import bz2
import gzip
import io
import lzma
import os
import sys
from compression import zstd

import cramjam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamnb.mail import limits
from spamnb.mail.folders import DirectoryListing, walk_mail_tree
from spamnb.mail.mbox import split_mbox
from spamnb.mail.message import read_message
from spamnb.mail.sources import read_source
from tests.files import list_names, read_all, write_files

MAIL = b"Subject: Hi\n\nFrom now on, at 10:30\nAgenda: lunch\n"
FROM = b"From ann@example.com Mon Jan  4 10:00:00 2021\n"
ENTRY = FROM + MAIL + b"\n"


def test_read_source_selects_mail_files_in_natural_order(tmp_path):
    mail = ["2.eml", "10.eml", ".Junk/cur/1:2,S", "Old.sbd/Work", "cur/1:2,FS", "notes/tmp/a.txt"]
    other = [".hidden", ".git/config", "tmp/1", "cur/2:2,ST", "Inbox.msf", "dovecot-uidlist"]
    mail += ["z/dovecot", "z/subscriptions"]
    other += ["subscriptions"]
    write_files(tmp_path, dict.fromkeys(mail + other, MAIL))
    write_files(tmp_path, {"empty": b"", "a.png": b"\x89PNG\r\n", "b": bytes(range(256))})
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "cur" / "loop").symlink_to(tmp_path)
    assert list_names(tmp_path) == mail


def test_read_source_continues_after_unreadable_file(tmp_path):
    write_files(tmp_path, {"a.gz": b"\x1f\x8b not gzip at all", "z.eml": MAIL})
    (tmp_path / "broken").symlink_to("nowhere")
    (tmp_path / "self").symlink_to("self")
    messages, errors = read_all(tmp_path)
    assert list(messages.values()) == [MAIL]
    assert len(errors) == 3


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone", "No such file"), ("folder", "no mail"), ("empty", "empty"), ("a.pdf", "neither")],
)
def test_read_source_reports_cause_when_source_has_no_mail(tmp_path, name, cause):
    write_files(tmp_path, {"folder/.hidden": MAIL, "empty": b"\n", "a.pdf": b"%PDF-1.4"})
    messages, [error] = read_all(tmp_path / name)
    assert not messages
    assert cause in error.replace(str(tmp_path), "")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("encode", [bytes, gzip.compress, lambda data: b"\xef\xbb\xbf" + data])
def test_read_source_splits_mbox_with_any_line_end(tmp_path, line_end, encode):
    write_files(tmp_path, {"box": encode((ENTRY * 2000).replace(b"\n", line_end))})
    messages, errors = read_all(tmp_path / "box")
    assert (list(messages), errors) == ([f"{tmp_path}/box:{n}" for n in range(1, 2001)], [])
    assert {raw.replace(b"\r\n", b"\n") for raw in messages.values()} == {MAIL}


def test_read_source_splits_utf16_mbox(tmp_path):
    write_files(tmp_path, {"box": (ENTRY * 2000).decode().encode("utf-16")})
    assert list(read_all(tmp_path / "box")[0].values()) == [MAIL] * 2000


@given(st.integers(1, 700))
def test_split_mbox_is_independent_of_block_size(size):
    data = (ENTRY + FROM + b"Subject: x\n\n>From a\n>>From b\n\n") * 9
    blocks = [data[start : start + size] for start in range(0, len(data), size)]
    assert list(split_mbox(blocks)) == [MAIL, b"Subject: x\n\nFrom a\n>From b\n"] * 9


def test_split_mbox_handles_block_boundary_after_separator():
    data = ENTRY + FROM + b"http://example.com\n"
    whole = list(split_mbox([data]))
    assert all(list(split_mbox([data[:at], data[at:]])) == whole for at in range(len(data)))


@pytest.mark.parametrize("flag", [b"X-Mozilla-Status: 0009", b"X-Status: AD", b"X-IMAP: 1 2"])
def test_read_source_skips_messages_flagged_deleted(tmp_path, flag):
    write_files(tmp_path, {"box": FROM + flag + b"\n" + MAIL + FROM + MAIL + flag})
    assert read_all(tmp_path / "box") == ({f"{tmp_path}/box": MAIL + flag}, [])


def test_read_source_skips_deleted_emlx(tmp_path):
    emlx = b"9\n" + MAIL + b"<?xml?><plist><key>flags</key><integer>%d</integer></plist>"
    write_files(tmp_path, {"1.emlx": emlx % 1, "2.emlx": emlx % 3})
    assert list_names(tmp_path) == ["1.emlx"]


def test_read_source_selects_mbox_message_by_name(tmp_path):
    write_files(
        tmp_path, {"box": ENTRY + FROM + b"Subject: Two\n\n" + ENTRY, "box:1": b"its own file"}
    )
    assert read_all(tmp_path / "box:2") == ({f"{tmp_path}/box:2": b"Subject: Two\n"}, [])
    assert list(read_all(tmp_path / "box:1")[0].values()) == [b"its own file"]
    assert read_all(tmp_path / "box:4") == ({}, [f"no mail in {tmp_path}/box:4"])


def test_read_source_splits_mbox_with_bom_before_each_message(tmp_path):
    write_files(tmp_path, {"box": (FROM + b"\xef\xbb\xbf" + MAIL + b"\n") * 2})
    assert [read_message(raw).subject for raw in read_all(tmp_path / "box")[0].values()] == [
        "Hi"
    ] * 2


def test_read_source_reads_concatenated_gzip_up_to_truncation(tmp_path):
    write_files(tmp_path, {"box.gz": (gzip.compress(ENTRY) * 3)[:-4]})
    messages, [error] = read_all(tmp_path / "box.gz")
    assert list(messages.values()) == [MAIL] * 3
    assert "ends early" in error


def test_read_source_reads_standard_input_as_one_message(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(ENTRY * 2)))
    assert read_all("-") == ({"-": ENTRY * 2}, [])
    assert "empty" in read_all("-")[1][0]


def test_read_source_reads_mbox_from_pipe():
    reader, writer = os.pipe()
    os.write(writer, ENTRY * 2)
    os.close(writer)
    assert list(read_all(f"/dev/fd/{reader}")[0].values()) == [MAIL] * 2
    os.close(reader)


def test_read_source_truncates_oversized_message_and_continues(tmp_path):
    write_files(
        tmp_path, {"box": ENTRY + b"word " * (limits.MAX_MESSAGE_BYTES // 4) + b"\n" + ENTRY}
    )
    large, small = read_all(tmp_path / "box")[0].values()
    assert len(large) == limits.MAX_MESSAGE_BYTES + 1
    assert read_message(large).truncated
    assert small == MAIL


@pytest.mark.parametrize(
    ("start", "expected_error_count"), [(MAIL, 0), (ENTRY, 1)], ids=["eml", "mbox"]
)
def test_read_source_bounds_gzip_expansion(tmp_path, start, expected_error_count):
    write_files(tmp_path, {"bomb.gz": gzip.compress(start) + gzip.compress(b"a" * 2**24) * 100})
    messages, errors = read_all(tmp_path / "bomb.gz")
    assert [len(raw) for raw in messages.values()] == [limits.MAX_MESSAGE_BYTES + 1]
    assert len(errors) == expected_error_count


def compress_dovecot_lz4(data):
    chunks = (data[start : start + 2**16] for start in range(0, len(data), 2**16))
    blocks = (bytes(cramjam.lz4.compress_block(chunk, store_size=False)) for chunk in chunks)
    header = b"Dovecot-LZ4\x0d\x2a\x9b\xc5" + (2**16).to_bytes(4)
    return header + b"".join(len(block).to_bytes(4) + block for block in blocks)


COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress, compress_dovecot_lz4]


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_read_source_decompresses_dovecot_formats(tmp_path, compress):
    write_files(tmp_path, {"cur/1:2,S": compress(MAIL * 3000)})
    assert read_all(tmp_path) == ({f"{tmp_path}/cur/1:2,S": MAIL * 3000}, [])


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_read_source_reports_damaged_maildir_files(tmp_path, compress):
    data = compress(MAIL)
    corrupt = data[:23] + b"\xff" * (len(data) - 33)
    write_files(tmp_path, {"cur/1": data[:24], "cur/2": corrupt, "cur/3": bytes(99), "cur/4": b""})
    _, errors = read_all(tmp_path)
    assert [f"cur/{number}: " in error for number, error in enumerate(errors, 1)] == [True] * 4


PATCH = b"Apply this:\n\nFrom 1234abcd Mon Sep 17 00:00:00 2001\nFrom: Ann\nSubject: Fix\n\n+1\n"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("block_size", [7, 600, 2**16])
def test_split_mbox_keeps_from_line_within_content_length(line_end, block_size):
    body = (PATCH * 9).replace(b"\n", line_end)
    message = (b"Content-Length: %d\n\n" % len(body)).replace(b"\n", line_end) + body
    data = (FROM.replace(b"\n", line_end) + message + line_end) * 3
    blocks = [data[start : start + block_size] for start in range(0, len(data), block_size)]
    assert list(split_mbox(blocks)) == [message] * 3


@pytest.mark.parametrize("length", [0, 60, 120, 10**7])
def test_split_mbox_ignores_false_content_length(length):
    message = b"Content-Length: %d\n" % length + MAIL
    assert list(split_mbox([(FROM + message + b"\n") * 5])) == [message] * 5


@pytest.mark.parametrize("value", [b"SCANNED", b"DELIVERED", b"AF"])
def test_split_mbox_keeps_message_whose_status_is_not_deleted(value):
    assert len(list(split_mbox([FROM + b"X-Status: %b\n" % value + MAIL]))) == 1


def test_read_source_follows_messages_moved_to_cur(tmp_path):
    write_files(tmp_path, {"cur/0:2,S": MAIL} | {f"new/{number}": MAIL for number in (1, 2, 3)})
    messages = read_source(str(tmp_path), pytest.fail)
    next(messages)
    (tmp_path / "new/1").rename(tmp_path / "cur/1:2,")
    (tmp_path / "new/2").rename(tmp_path / "cur/2:2,FRS")
    (tmp_path / "new/3").unlink()
    assert [raw for _, raw in messages] == [MAIL] * 2


def test_read_source_ignores_json_only_beside_message_files(tmp_path):
    files = ["mail/a.eml", "mail/a.metadata.json", "mail/labels.json", "texts/a.json"]
    write_files(tmp_path, dict.fromkeys(files, b"{}"))
    assert list_names(tmp_path) == ["mail/a.eml", "texts/a.json"]


def test_read_source_reads_only_mail_directories_of_thunderbird_profile(tmp_path):
    mail = ["p/ImapMail/imap.example.com/INBOX", "p/Mail/Local Folders/Work"]
    other = ["profiles.ini", "p/prefs.js", "p/logins.json", "p/extensions/readme.txt"]
    write_files(tmp_path, dict.fromkeys(mail + other, ENTRY))
    assert list_names(tmp_path) == mail


def test_read_source_names_unsupported_mail_store(tmp_path):
    write_files(tmp_path, {"a.eml": MAIL, "backup.pst": b"!BDN" + bytes(600)})
    _, [error] = read_all(tmp_path)
    assert "readpst" in error


def test_walk_mail_tree_sorts_a_name_of_any_length():
    names = ["1" * 1_200_000, "10", "2"]
    files = walk_mail_tree("", lambda directory: DirectoryListing(names, ()))
    assert [path for path, _ in files] == names[::-1]
