"""Fuzz a parser with seeded mutations, and report exceptions, failed invariants and slow inputs.

python scripts/fuzz.py mime --minutes 20 --keep findings/ [MORE SAMPLE MAIL...]
"""

import argparse
import random
import sys
import time
import traceback
import zlib
from collections.abc import Callable
from pathlib import Path

from spamnb.delivery.spamd.request import RequestError, parse_request
from spamnb.mail import limits
from spamnb.mail.digest import compute_format1_digest, compute_message_digest
from spamnb.mail.markup import read_html
from spamnb.mail.mbox import split_mbox
from spamnb.mail.message import read_message
from spamnb.mail.sources import read_source
from spamnb.mail.wrappers import extract_attached_messages
from spamnb.tokenization.words import tokenize_texts

CASES = Path(__file__).parent.parent / "tests" / "cases"
MAX_INPUT_BYTES = 400_000
FROM_LINE = b"\nFrom a@example.com Mon Jan  4 10:00:00 2021\n"
FRAGMENTS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"&'*-/0:;<=>?@\\a\x1b\x80\xff"),
    *(b"\n\n", b"\r\n", b"\n ", b"\xef\xbb\xbf", b"\xff\xfe", b"\x1b$B", b"\xe2\x80\x8b", b"+2AA-"),
    *(b"\n--b1\n", b"\n--b1--\n", b"\nContent-Type: multipart/mixed; boundary=b1\n\n--b1\n"),
    *(b"\nContent-Type: %s\n" % kind for kind in (b"message/rfc822\n", b"text/html", b"a/b")),
    *(b"\nContent-Transfer-Encoding: %s\n" % name for name in (b"base64", b"quoted-printable")),
    *(b"; charset=%s" % name for name in (b"utf-7", b"utf-16", b"hz-gb-2312", b"iso-2022-jp")),
    *(
        b"\nSubject: ",
        b"=?utf-7?q?",
        b"=?gbk?b?",
        b"?=",
        b"=\n",
        b"; name*0*=",
        b"''%ff",
        b"[SPAM]",
    ),
    *(FROM_LINE, b"\nFrom ", b"\n>From ", b"\nX-Mozilla-Status: 0008", b"1:11", b"<?xml <plist"),
    *(
        b"<!--",
        b"-->",
        b"<p>",
        b"</p>",
        b"<td>",
        b"<style>",
        b"<script ",
        b"<title>",
        b"</",
        b"<a ",
    ),
    *(b"<b hidden>", b"<i style='font-size:0'>", b" style=opacity:0", b" href=//", b"&#", b"&#x"),
    *(
        b"<font color=#fff>",
        b"<bdo dir=rtl>",
        b"<table>",
        b"<svg>",
        b"@media a{",
        b"p{color:",
        b"}",
    ),
    *(b"\nContent-Type: text/%s\n" % name for name in (b"rtf", b"calendar", b"plain; delsp=yes")),
    *(b"{\\rtf1 ", b"\\u-10000", b"\\'ff", b"\\ansicpg0", b"\\bin9 ", b"://www.google.com/url?q=%"),
    *(text.encode() for text in ("\u202e", "саsh", "ғʀᴇᴇ", "f r e e ", "發 票 ", "ｶﾞの")),
    *(b"Content-length: ", b"Compress: zlib\r\n", b"TELL SPAMC/1.5\r\n", b"99999999999"),
]


def check_mime(data: bytes, _: random.Random) -> None:
    message = read_message(data)
    assert len(message.text) <= limits.MAX_TEXT_CHARACTERS
    (message.subject + message.text + "".join(name for name, _ in message.attachments)).encode()
    assert len(compute_message_digest(data)) == len(compute_format1_digest(data)) == 16
    tokenize_texts([message.subject, message.text], include_symbols=True).decode_tokens()
    extract_attached_messages(data)


def check_html(data: bytes, _: random.Random) -> None:
    html = data.decode(errors="replace")
    text = read_html("first " + html).text.lstrip()
    # A later <html> or <body> tag adds its attributes to the root, and can hide everything.
    assert text.startswith("first ") or "<html" in html.lower() or "<body" in html.lower()
    assert len(text) <= 5 * len(html) + 20


def check_mbox(data: bytes, rng: random.Random) -> None:
    size = rng.randint(1 + len(data) // 200, 2_000 + len(data) // 200)
    blocks = (data[start : start + size] for start in range(0, len(data), size))
    assert list(split_mbox(blocks)) == list(split_mbox([data])), "block edges changed the result"


def check_spamd(data: bytes, rng: random.Random) -> None:
    try:
        parse_request(data[: rng.randint(0, len(data))], at_eof=False)
        assert parse_request(data) is not None
    except RequestError:
        pass


def wrap_in_request(mail: bytes, rng: random.Random) -> bytes:
    compress = rng.choice([b"", b"Compress: zlib\r\n"])
    body = zlib.compress(mail) if compress else mail
    length = rng.choice([b"", b"Content-length: %d\r\n" % len(body)])
    return b"PROCESS SPAMC/1.5\r\nUser: ann\r\n" + compress + length + b"\r\n" + body


def wrap_in_mbox(mail: bytes, rng: random.Random) -> bytes:
    return ((FROM_LINE + mail) * rng.randint(1, 4))[1:]


Check = Callable[[bytes, random.Random], None]
Wrap = Callable[[bytes, random.Random], bytes]
TARGETS: dict[str, tuple[Check, Wrap]] = {
    "mime": (check_mime, lambda mail, _: mail),
    "html": (check_html, lambda mail, _: mail[max(mail.find(b"<html"), 0) :]),
    "mbox": (check_mbox, wrap_in_mbox),
    "spamd": (check_spamd, wrap_in_request),
}


def mutate_input(data: bytes, samples: list[bytes], rng: random.Random) -> bytes:
    """Replace a few spans. Some replacements repeat many times, which exposes quadratic work."""
    for _ in range(rng.randint(1, 8)):
        start = rng.randint(0, rng.choice([len(data), min(len(data), 400)]))
        other = rng.choice(samples)
        replacement = rng.choice(
            [
                b"".join(rng.choices(FRAGMENTS, k=rng.randint(1, 4))),
                rng.choice(FRAGMENTS),
                other[rng.randrange(len(other)) :][: rng.randint(0, 200)],
                rng.randbytes(rng.randint(0, 3)),
            ]
        )
        if rng.random() < 0.01:
            replacement *= rng.choice([300, 10_000, 100_000]) // (len(replacement) + 1)
        data = data[:start] + replacement + data[start + rng.choice([0, 0, 1, 5, 100]) :]
    return data[:MAX_INPUT_BYTES]


def find_failure(check: Check, data: bytes, rng: random.Random) -> str | None:
    started = time.process_time()
    try:
        check(data, rng)
    except Exception:
        return traceback.format_exc(limit=-1)
    seconds = time.process_time() - started
    return f"slow: {seconds:.2f} s" if seconds > 0.1 + 3e-6 * len(data) else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("sources", nargs="*", help="more mail to start from")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a directory for the inputs that fail")
    options = parser.parse_intermixed_args()
    sources = [
        str(CASES / "mail"),
        *map(str, sorted(CASES.glob("today/**/*.eml"))),
        *options.sources,
    ]
    samples = [raw[:20_000] for source in sources for _, raw in read_source(source, print) if raw]
    check, wrap = TARGETS[options.target]
    rng = random.Random(options.seed)
    for sample in samples:  # Load the lazy imports, which would count as slow inputs.
        check(wrap(sample, rng), rng)
    deadline = time.monotonic() + 60 * options.minutes
    run_count = failure_count = 0
    while time.monotonic() < deadline and failure_count < 50:
        run_count += 1
        data = mutate_input(wrap(rng.choice(samples), rng), samples, rng)
        if failure := find_failure(check, data, rng):
            failure_count += 1
            print(f"input {run_count} ({len(data)} bytes): {failure}", flush=True)
            if options.keep:
                options.keep.mkdir(parents=True, exist_ok=True)
                (options.keep / f"{options.target}-{options.seed}-{run_count}").write_bytes(data)
    print(
        f"{options.target}: {run_count} inputs, {time.process_time():.0f} s of CPU, "
        f"{failure_count} failures"
    )
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
