"""Segment Chinese text into words with jieba."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
lazy import io
lazy import logging
lazy import tempfile
lazy import warnings

lazy import jieba
lazy import rjieba

from spamnb.errors import InputError
from spamnb.tokenization.normalization import HAN

# Longer runs are split: no sentence is this long, and jieba is slow on them.
_HAN_RUN = f"({HAN}{HAN}{{0,199}})"


def segment_chinese(text: str, dictionary: str = "") -> str:
    """Insert spaces around the Chinese words of `text`.

    >>> segment_chinese("请开具vat发票").split()
    ['请', '开具', 'vat', '发票']
    """
    parts = re.split(_HAN_RUN, text)
    if len(parts) > 1:
        parts[1::2] = " ".join(load_segmenter(dictionary)("\n".join(parts[1::2]))).split("\n")
    return " ".join(parts)


@lru_cache(maxsize=4)
def load_segmenter(dictionary: str = "") -> Callable[[str], Iterable[str]]:
    """Return jieba's `cut`, extended with `dictionary`: lines of `word [frequency] [tag]`."""
    cut: Callable[[str], Iterable[str]]
    if not dictionary:
        cut = rjieba.cut  # The Rust port gives the same words, 17 times as fast.
        return cut
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Importing jieba emits deprecation warnings.
        jieba.setLogLevel(logging.WARNING)
    tokenizer = jieba.Tokenizer()
    # By default jieba unmarshals a cache that any user can write, in the shared temp directory.
    with tempfile.TemporaryDirectory() as tokenizer.tmp_dir:
        tokenizer.initialize()
    try:
        tokenizer.load_userdict(io.StringIO(dictionary, newline=None))
    except ValueError as error:
        raise InputError(f"the dictionary cannot be used: {error}") from error
    cut = tokenizer.cut
    return cut
