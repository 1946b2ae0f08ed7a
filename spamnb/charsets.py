"""Decode bytes to text, with the charset labels and the detector that browsers use."""

import codecs
from functools import lru_cache

lazy import turbohtml.detect
lazy import webencodings

# Mail programs put these labels on any content, so they declare nothing.
_ASCII_LABELS = {"us-ascii", "ascii", "ansi_x3.4-1968"}
# Charsets that occur in mail, but that the WHATWG Encoding Standard excludes.
_MAIL_ONLY_LABELS = {"utf-7", "unicode-1-1-utf-7", "hz-gb-2312", "iso-2022-kr", "cp850", "ibm850"}
_SUPERSET_CODECS = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext", "shift_jis": "cp932"}
_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def decode_bytes(data: bytes, label: str | None = None) -> str:
    """Decode `data` by its BOM, else by `label`, else by detection. Invalid bytes become U+FFFD.

    >>> decode_bytes("啰嗦".encode("gbk"), "gb2312"), decode_bytes("下周会议安排".encode("gbk"))
    ('啰嗦', '下周会议安排')
    """
    if data.startswith(_BOMS):
        return data.decode("utf-8-sig" if data[0] == 0xEF else "utf-16", "replace")
    codec = find_codec(label) or find_codec(detect_charset(data)) or "utf-8"
    if codec == "utf-7":  # The only codec that can produce a lone surrogate, or NUL from ASCII.
        return data.decode(codec, "ignore").encode(errors="replace").decode().replace("\0", "")
    return data.decode(codec, "replace")


@lru_cache(maxsize=256)
def find_codec(label: str | None) -> str | None:
    """Return the Python codec for a charset `label`, or None if it declares no known charset."""
    label = (label or "")[:40].strip().lower()
    if not label or label in _ASCII_LABELS or not label.isascii():
        return None
    if label in _MAIL_ONLY_LABELS:
        return codecs.lookup(label).name
    encoding = webencodings.lookup(label)
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return None
    name: str = encoding.codec_info.name
    return _SUPERSET_CODECS.get(name, name)


def detect_charset(data: bytes, is_html: bool = False) -> str | None:
    """Return the label of the most probable charset. A <meta charset> counts if `is_html`."""
    if data.isascii() and 0x1B not in data:  # ISO-2022-JP is 7-bit, with escape sequences.
        return None
    # The detector obeys a <meta charset> in any bytes, plain text included.
    return turbohtml.detect.detect(data if is_html else data.replace(b"<", b" ")).encoding
