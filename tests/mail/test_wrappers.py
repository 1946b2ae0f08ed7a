import base64
import shutil
import subprocess
from pathlib import Path

import pytest

from spamnb.mail.digest import compute_message_digest
from spamnb.mail.message import read_message
from spamnb.mail.wrappers import extract_attached_messages

CASE = Path(__file__).parents[1] / "cases" / "today" / "report-safe-then-original"
WRAPPER, ORIGINAL = (CASE / "first.eml").read_bytes(), (CASE / "second.eml").read_bytes()
EXTERNAL_HOP = b"Received: from a.example (a.example [192.0.2.1]) by mx.example.com with ESMTP; x\n"
LMTP_HOP = b"Received: from mx.example.com\n\tby store.example.com with LMTP\n\tid 1; x\n"
REPORT = b"From: bob@example.com\nContent-Type: multipart/mixed; boundary=r\n\n--r\n\nSpam!\n"
ATTACHED = b"--r\nContent-Type: message/rfc822\n\n"


@pytest.mark.parametrize(
    "wrapper",
    [
        WRAPPER,
        b"Delivered-To: reader@example.com\n" + LMTP_HOP + WRAPPER,
        WRAPPER.replace(b"\n", b"\r\n"),
        WRAPPER.replace(b"message/rfc822", b"text/plain"),
    ],
    ids=["plain", "delivered", "crlf", "report_safe 2"],
)
def test_local_wrapper_is_read_as_its_original(wrapper):
    assert read_message(wrapper) == read_message(ORIGINAL)
    assert compute_message_digest(wrapper) == compute_message_digest(ORIGINAL)


@pytest.mark.skipif(not shutil.which("spamassassin"), reason="needs SpamAssassin")
def test_wrapper_written_by_spamassassin_is_read_as_its_original(tmp_path):
    settings = ["required_score -100", "report_safe 1", "rewrite_header Subject Suspicious"]
    command = ["spamassassin", "--local", "--nocreate-prefs", *(f"--cf={s}" for s in settings)]
    environment = {"HOME": str(tmp_path), "PATH": str(Path(shutil.which("spamassassin")).parent)}
    wrapper = subprocess.check_output(command, input=ORIGINAL, env=environment)
    assert b"x-spam-type=original" in wrapper
    assert read_message(wrapper) == read_message(ORIGINAL)
    assert compute_message_digest(wrapper) == compute_message_digest(ORIGINAL)


@pytest.mark.parametrize(
    "imitation",
    [
        EXTERNAL_HOP + WRAPPER,
        LMTP_HOP + EXTERNAL_HOP + WRAPPER,
        EXTERNAL_HOP.replace(b"(a.example", b"(helo=x by y with LMTP z") + WRAPPER,
        WRAPPER.replace(b"ann@", b"eve@", 1),
        WRAPPER.replace(b"<m66@", b"<m67@", 1),
        WRAPPER.replace(b"5.2 points", b"Win"),
        WRAPPER.replace(b"text/plain; charset=UTF-8", b"text/html"),
        WRAPPER.replace(b"6DC16DED--", b"6DC16DED\n\nThird part"),
    ],
    ids=["external", "delivered", "helo", "sender", "id", "no score", "html", "third part"],
)
def test_imitation_keeps_its_own_text_and_headers(imitation):
    message = read_message(imitation)
    assert "took this mail for spam" in message.text
    assert b"received" in message.headers


def test_digest_ignores_wrapper_from_upstream_gateway():
    assert compute_message_digest(EXTERNAL_HOP + WRAPPER) == compute_message_digest(ORIGINAL)


def test_extract_attached_messages_returns_outermost_attachments():
    forward = b"Subject: Fwd\nContent-Type: message/rfc822\n\nSubject: inner\n\ntext"
    encoded = b"--r\nContent-Type: application/octet-stream; name=a.eml\n"
    encoded += b"Content-Transfer-Encoding: base64\n\n" + base64.encodebytes(ORIGINAL)
    report = REPORT + ATTACHED + forward + b"\n" + encoded + b"--r--\n"
    assert extract_attached_messages(report) == [forward, ORIGINAL]


def test_extract_attached_messages_returns_nothing_without_attachment():
    assert extract_attached_messages(REPORT) == extract_attached_messages(ORIGINAL) == []


def test_extract_attached_messages_unwraps_flagged_report():
    report = ORIGINAL.partition(b"Content-Type")[0] + REPORT.partition(b"\n")[2]
    report += ATTACHED + b"Subject: Win\n\nCash\n--r--\n"
    assert extract_attached_messages(WRAPPER.replace(ORIGINAL, report)) == [b"Subject: Win\n\nCash"]
    assert extract_attached_messages(WRAPPER) == [ORIGINAL]
