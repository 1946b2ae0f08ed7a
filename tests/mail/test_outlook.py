import io
import random
import sys
from pathlib import Path

import pytest

from spamnb.mail.message import read_message
from tests.files import read_all

CASES = Path(__file__).parent.parent / "cases" / "outlook"


def convert(source):
    messages, errors = read_all(source)
    assert errors == []
    [raw] = messages.values()
    return raw


def test_headers_are_built_from_properties_when_missing():
    message = read_message(convert(CASES / "no-transport-headers.msg"))
    assert message.subject == "发票 for March"
    assert message.headers[b"from"] == b'"Desk" <desk@example.net>'
    assert message.headers[b"to"] == b"ann@example.com"
    assert message.headers[b"date"] == b"Tue, 03 Nov 2026 09:00:00 +0000"
    assert "Please pay" in message.text
    assert message.links == ["pay.example.net"]
    assert message.attachments == [("账单.pdf", "application/pdf")]


def test_embedded_message_becomes_a_forward():
    raw = convert(CASES / "embedded-message.msg")
    assert b"message/rfc822\n\nFrom: desk@example.net\nSubject: Your prize\n" in raw
    assert "Claim the jackpot" in read_message(raw).text


def test_compressed_rtf_is_used_when_there_is_no_other_body():
    assert "Claim the jackpot" in read_message(convert(CASES / "rtf-only.msg")).text


def test_message_is_converted_on_standard_input(monkeypatch):
    path = CASES / "rtf-only.msg"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert convert("-") == convert(path)


@pytest.mark.parametrize("offset", [44, 64, 72])
def test_impossible_sector_count_is_reported(tmp_path, offset):
    data = bytearray((CASES / "rtf-only.msg").read_bytes())
    data[offset : offset + 4] = b"\xff\xff\xff\x7f"
    (tmp_path / "a.msg").write_bytes(data)
    assert read_all(tmp_path) == (
        {},
        [f"cannot read {tmp_path}/a.msg: its Outlook data is corrupt"],
    )


def test_corrupt_message_gives_message_or_error(tmp_path):
    original, rng = (CASES / "embedded-message.msg").read_bytes(), random.Random(0)
    for _ in range(300):
        data = bytearray(original)
        for _ in range(5):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 255, rng.randrange(256)])
        (tmp_path / "a.msg").write_bytes(data)
        assert any(read_all(tmp_path / "a.msg"))
