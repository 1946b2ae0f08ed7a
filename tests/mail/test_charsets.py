import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamnb.charsets import decode_bytes

CHINESE = "请在下周一之前提交项目预算，谢谢。"


@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        ("啰嗦 𠀀", "gb18030", "GB2312"),
        (CHINESE, "gbk", None),
        (CHINESE, "gbk", "us-ascii"),
        (CHINESE, "gbk", "gb-2312_CHARSET"),
        (CHINESE, "hz", "hz-gb-2312"),
        (CHINESE, "utf-8", "uft-8"),
        (CHINESE, "utf-8-sig", "gbk"),
        (CHINESE, "utf-16", None),
        (CHINESE, "utf-7", "utf-7"),
        (CHINESE, "utf-7", "unicode-1-1-utf-7"),
        ("Grüße", "cp850", "IBM850"),
        ("這是一封測試的郵件，請回覆", "big5", None),
        ("出張のお知らせ", "iso2022_jp", None),
        ("“Größe” à 5 €", "cp1252", "iso-8859-1"),
        ("id,name\n" + "1,plain\n" * 50_000 + CHINESE, "gbk", None),
        ("not a charset", "ascii", "base64"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_decode_bytes_restores_text(text, codec, label):
    assert decode_bytes(text.encode(codec), label) == text


def test_decode_bytes_replaces_lone_surrogate():
    assert decode_bytes(b"a+2AA-b", "utf-7").encode() == b"a?b"


@given(st.binary(), st.none() | st.text() | st.sampled_from(["utf-16", "iso-2022-kr", "big5"]))
def test_decode_bytes_returns_encodable_text_for_any_input(data, label):
    decode_bytes(data, label).encode()


def test_decode_bytes_ignores_meta_charset_in_plain_text():
    text = f"<meta charset=iso-8859-1> {CHINESE}"
    assert decode_bytes(text.encode("gbk")) == text
