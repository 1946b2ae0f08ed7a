import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.tokenize import RegexpTokenizer

from spamnb.tokenization.chinese import load_segmenter, segment_chinese
from spamnb.tokenization.hashing import combine_hashes
from spamnb.tokenization.words import tokenize_texts

PRINTABLE = st.text(st.characters(min_codepoint=9, max_codepoint=126), max_size=80)


@given(st.lists(PRINTABLE, min_size=1, max_size=5))
def test_english_words_equal_nltk_words(texts):
    words = tokenize_texts(texts)
    expected = [RegexpTokenizer("[a-z0-9]+").tokenize(text.lower()) for text in texts]
    assert [
        words.decode_tokens(np.flatnonzero(words.rows == i)) for i in range(len(texts))
    ] == expected


@given(st.lists(st.text(st.characters(), max_size=40), min_size=1, max_size=4))
def test_tokens_are_equal_alone_and_in_batch(texts):
    batch = tokenize_texts(texts, include_symbols=True)
    assert batch.decode_tokens() == [
        word
        for text in texts
        for word in tokenize_texts([text], include_symbols=True).decode_tokens()
    ]


@given(st.lists(st.text("abé", min_size=1, max_size=30), min_size=1, max_size=30))
def test_keys_are_equal_only_for_equal_words(words):
    keys = tokenize_texts([" ".join(words)]).keys.tolist()
    assert len(set(keys)) == len(set(words)) == len(set(zip(keys, words, strict=True)))


def test_combine_hashes_depends_on_order():
    keys = tokenize_texts(["free cash"]).keys
    assert combine_hashes(keys[:1], keys[1:]) != combine_hashes(keys[1:], keys[:1])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ＦＲＥＥ 𝐜𝐚𝐬𝐡 ⓝⓞⓦ 🆆🅸🅽 ᴘʀɪᴢᴇ", "free cash now win prize"),
        ("pass\u200bw\u00ado\u2060rd f\u0332r\u0332e\u0332e\u0332 lo\x00an", "password free loan"),
        ("cafe\u0301 CAFÉ Größe", "café café größe"),
        ("Привет, мир! Γειά σου", "привет мир γειά σου"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("新款iPhone手机，贷\u200b款", "新款 iphone 手机 贷款"),
        ("Brand™ don’t\u00a0stop—now", "brand don t stop now"),
        ("lone \udcff surrogate", "lone surrogate"),
    ],
)
def test_tokenize_normalizes_styles_and_keeps_scripts(text, words):
    assert tokenize_texts([text]).decode_tokens() == words.split()


def test_chinese_words_equal_jieba_words():
    reference = load_segmenter("无关词语 1")  # Any dictionary makes it jieba itself.
    lines = (Path(__file__).parents[2] / "corpora/starter/chinese-ham.jsonl").read_text("utf-8")
    for line in lines.splitlines():
        text = "".join(c if "一" <= c <= "鿕" else " " for c in json.loads(line)["body"])
        assert segment_chinese(text).split() == " ".join(reference(text)).split()
