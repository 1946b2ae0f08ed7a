"""Decode base64 and quoted-printable, including the malformed output of senders and relays."""

import re
from binascii import Error, a2b_base64, a2b_qp
from itertools import groupby

from spamnb.mail.budget import split_from_both_ends

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
_NOT_ALPHABET = bytes(set(range(256)) - set(_ALPHABET + b"-_"))
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_CASE_CLASSES = bytes.maketrans(_ALPHABET[:62], b"A" * 26 + b"a" * 36)
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]+\n")


def decode_body(body: bytes, encoding: bytes, max_lines: int) -> bytes:
    """Decode a Content-Transfer-Encoding, repairing at most `max_lines` malformed lines."""
    encoding = encoding.partition(b"\n")[0].lower()  # The first value of a repeated field.
    if b"quoted" in encoding:
        return a2b_qp(_PADDED_SOFT_BREAK.sub(b"=\n", body, max_lines))
    if b"64" not in encoding:
        return body
    try:
        return a2b_base64(body.replace(b"\n", b""), strict_mode=True)
    except Error:
        return _repair_base64(
            [line.strip() for line in split_from_both_ends(body, b"\n", max_lines)]
        )


def decode_base64(data: bytes, max_runs: int = 100) -> bytes:
    """Decode `data`, ignoring invalid padding and characters outside the alphabet.

    >>> decode_base64(b"SGk=IHRo!ZXJlLg")
    b'Hi there.'
    """
    if 0x2B not in data and 0x2F not in data and _is_url_safe(data):
        data = data.translate(_URL_SAFE)
    data = data.translate(None, _NOT_ALPHABET + b"-_")
    runs = (run.replace(b"=", b"") for run in split_from_both_ends(data, b"=", max_runs))
    return b"".join(a2b_base64((run[:-1] if len(run) % 4 == 1 else run) + b"==") for run in runs)


def _is_url_safe(data: bytes) -> bool:
    return not data.translate(None, _ALPHABET + b"-_\n")


def _repair_base64(lines: list[bytes]) -> bytes:
    """Decode the lines that are base64, and keep those that are text, such as a list's footer."""
    encoded = [False]
    for line in lines:
        encoded.append(_is_base64(line, follows_base64=encoded[-1]))
    chunks = []
    flagged_lines = (pair for pair in zip(encoded[1:], lines, strict=True) if pair[1])
    for is_encoded, group in groupby(flagged_lines, key=lambda pair: pair[0]):
        run = [line for _, line in group]
        if not is_encoded:
            chunks.append(b"\n".join(run))
            continue
        width = max(map(len, run))
        if width % 4 == 0 and 2 * sum(len(line) == width for line in run[:-1]) >= len(run) - 1:
            # Decode evenly wrapped lines separately: a lost character then corrupts one line.
            chunks.append(b"".join(decode_base64(line, len(line) // 16 + 4) for line in run))
        else:
            chunks.append(decode_base64(b"".join(run), 2 * len(run) + 100))
    return b"\n".join(chunks)


def _is_base64(line: bytes, follows_base64: bool) -> bool:
    if not line.strip(b"="):
        return follows_base64 and 0 < len(line) <= 4
    has_only_alphabet = not line.translate(None, _ALPHABET + b"\n")
    if has_only_alphabet and (follows_base64 or len(line) >= 24 or line.endswith(b"=")):
        return True
    # Upper case follows lower case or a digit at 1 in 4 positions of base64, and rarely in prose.
    return line.translate(_CASE_CLASSES).count(b"aA") * 12 >= len(line) and b"://" not in line
