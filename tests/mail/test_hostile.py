"""Oversized and padded mail. Quadratic work on any of these would take hours, not seconds."""

import base64
import gzip
import subprocess
import sys
from pathlib import Path

import pytest

from spamnb.mail import limits
from spamnb.mail.message import read_message

PLAIN = b"Subject: x\n\n"
HTML = b"Content-Type: text/html\n\n"
MIXED = b"Content-Type: multipart/mixed; boundary=b\n\n"
NESTED = b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n"
FORWARD = b"Content-Type: message/rfc822\n\n"
BASE64 = b"Content-Transfer-Encoding: base64\n\n"
PAYLOAD = "claim the jackpot 代开发票"
ENCODED = BASE64 + base64.encodebytes(PAYLOAD.encode())
MEMORY_CAPPED_SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))  # Half of the cap is left for the model.
from spamnb.mail.digest import compute_message_digest
from spamnb.mail.message import read_message
raw = sys.stdin.buffer.read()
compute_message_digest(raw)
message = read_message(raw)
print(message.truncated, len(message.text), "jackpot" in message.text)
"""


def repeat_numbered(pattern, count):
    return b"".join(pattern % ((number,) * pattern.count(b"%")) for number in range(count))


HOSTILE = {
    "50 MB of text": (True, lambda: PLAIN + b"jackpot " + b"some words " * 5_000_000),
    "nested multiparts": (False, lambda: repeat_numbered(NESTED, 20_000) + ENCODED),
    "nested forwards": (True, lambda: FORWARD * 1_000_000 + b"jackpot"),
    "forwards in multiparts": (
        True,
        lambda: repeat_numbered(NESTED + FORWARD, 300_000) + b"jackpot",
    ),
    "nested tags": (False, lambda: HTML + b"<div>" * 200_000 + b"jackpot"),
    "unclosed tags": (False, lambda: HTML + b"jackpot" + b"<p><font hidden>" * 150_000),
    "unfinished tags": (True, lambda: HTML + b"jackpot" + b"<a b='<!--<style " * 150_000),
    "reopened tags": (
        False,
        lambda: (
            HTML + repeat_numbered(b"<p><b a%d>", 20) + b"<p>jackpot" * 9_000 + b"<p> " * 330_000
        ),
    ),
    "distinct styles": (
        True,
        lambda: HTML + b"jackpot" + repeat_numbered(b"<p style=top:%d>", 500_000),
    ),
    "link list": (True, lambda: HTML + b"jackpot<a ping='" + b"a " * 15_000_000 + b"'>"),
    "inline image": (
        False,
        lambda: HTML + b"<img src='data:;base64," + b"A" * 20_000_000 + b"'>jackpot",
    ),
    "part headers": (
        True,
        lambda: MIXED + (b"--b\n" + b"a:b\n" * 16_000 + b"\n") * 400 + b"--b\n\njackpot",
    ),
    "rtf groups": (True, lambda: b"Content-Type: text/rtf\n\n{jackpot" + b"{\\b x}" * 5_000_000),
    "one character": (True, lambda: PLAIN + "发".encode() * 3_000_000 + b" jackpot"),
    "encoded-words": (True, lambda: b"Subject:" + b" =?gbk?b?t6I=?=\n" * 200_000 + ENCODED),
    "many headers": (True, lambda: b"A: b\n" * 1_000_000 + ENCODED),
    "many parts": (True, lambda: MIXED + b"--b\n\nx\n" * 1_000_000 + b"--b\n" + ENCODED),
    "damaged base64": (True, lambda: BASE64 + b"a!\n" * 3_000_000 + b"the jackpot"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
@pytest.mark.parametrize("name", HOSTILE)
def test_read_message_finishes_under_memory_cap(name):
    truncated, build = HOSTILE[name]
    command = [sys.executable, "-c", MEMORY_CAPPED_SCRIPT]
    process = subprocess.run(command, input=build(), capture_output=True, check=True, timeout=300)
    truncated_output, length, has_payload = process.stdout.decode().split()
    assert (truncated_output, has_payload) == (str(truncated), "True")
    assert int(length) <= limits.MAX_TEXT_CHARACTERS


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_classify_reads_gzip_bomb_and_symlink_loop_under_memory_cap(tmp_path):
    start = gzip.compress(b"From ann@example.com\n" + PLAIN)
    (tmp_path / "bomb.gz").write_bytes(start + gzip.compress(b"a" * 2**24) * 256)  # 4 GiB
    (tmp_path / "loop").symlink_to(tmp_path)
    script = 'ulimit -v 2097152; exec "$0" -m spamnb classify "$1"'
    command = ["sh", "-c", script, sys.executable, tmp_path]
    process = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert process.returncode == 3
    assert process.stdout.count("bomb.gz  (past a limit") == len(process.stdout.splitlines()) == 1
    assert "expands to over 100 times its size" in process.stderr


@pytest.mark.parametrize(
    ("header", "padding"),
    [
        (PLAIN, b" \n"),
        (PLAIN, "\u200b\u3000".encode()),
        (HTML, b"<!-- pad -->"),
        (HTML, b"<b></b>&nbsp;"),
        (HTML, b"<i hidden>pad</i>"),
    ],
)
def test_invisible_padding_uses_no_text_budget(header, padding):
    padding *= 80_000
    message = read_message(header + padding + PAYLOAD.encode() + padding)
    assert (message.text.strip(), message.truncated) == (PAYLOAD, False)


@pytest.mark.parametrize("padding", ["x", "lorem ipsum dolor ", "今天天气很好我们出去玩"])
def test_payload_survives_repeated_padding_on_both_sides(padding):
    padding *= 500_000 // len(padding)
    assert PAYLOAD in read_message(f"{padding} {PAYLOAD} {padding * 2}".encode()).text


def test_payload_survives_distinct_words_before_it_or_in_other_parts():
    padding = repeat_numbered(b"w%d ", 100_000)
    assert PAYLOAD in read_message(PLAIN + padding + PAYLOAD.encode()).text
    parts = [b"\n" + padding, ENCODED, b"\n" + padding.upper()]
    assert PAYLOAD in read_message(MIXED + b"".join(b"\n--b\n" + part for part in parts)).text


def test_large_attachment_does_not_truncate_text():
    attachment = b"--b\nContent-Type: image/png\n" + BASE64 + (b"A" * 76 + b"\n") * 300_000
    message = read_message(MIXED + attachment + b"--b\n" + ENCODED)
    assert (message.text, message.truncated) == (PAYLOAD, False)


@pytest.mark.parametrize("target", ["mime", "mbox", "html", "spamd"])
def test_fuzzer_runs_without_exception(target):
    script = Path(__file__).parents[2] / "scripts" / "fuzz.py"
    command = [sys.executable, script, target, "--minutes", "0.01"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert f"{target}: " in process.stdout
    assert "Traceback" not in process.stdout + process.stderr
