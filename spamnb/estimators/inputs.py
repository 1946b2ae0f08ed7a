"""Validation of the inputs of the estimators that take texts."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from datetime import date, time, timedelta
from numbers import Number
from typing import Any

import numpy as np
lazy import pandas as pd

from spamnb.arrays import Booleans
from spamnb.base_estimator import Labels, validate_labels
from spamnb.errors import InputError
from spamnb.topics.texts import Text
lazy from spamnb.table_io.workbook import format_cell


def validate_texts(texts: Any) -> list[Text]:
    """Return a one-dimensional collection of texts as a list.

    Blank and numeric cells, as pandas gives them, become the strings that the commands read.

    >>> validate_texts(["tea", None, float("nan"), 7.0])
    ['tea', '', '', '7']
    """
    if isinstance(texts, str | bytes | os.PathLike | Mapping) or not isinstance(texts, Iterable):
        raise InputError(f"expected a list of texts, not a single {type(texts).__name__}")
    if isinstance(texts, set | frozenset):
        raise InputError("expected a list of texts, not a set, which has no order")
    if len(shape := getattr(texts, "shape", ())) > 1:
        raise InputError(f"expected one column of texts, not a table of shape {shape}")
    return [
        item if isinstance(item, str | bytes | os.PathLike) else _convert_cell(item, index)
        for index, item in enumerate(texts)
    ]


def _convert_cell(cell: Any, index: int) -> str:
    if pd.isna(cell) is True:
        return ""
    if not isinstance(cell, Number | date | time | timedelta | np.bool_):
        raise InputError(f"item {index} is {cell!r:.40}, not a string, bytes or a path")
    return format_cell(cell)


def validate_optional_labels(y: Any, text_count: int) -> tuple[Labels, Booleans]:
    """Return the labels that are not missing, and a mask of the texts that have them."""
    y = list(y) if isinstance(y, Iterator | ValuesView) else y
    cells = np.asarray(y, dtype=object)
    if cells.shape == (text_count,) and not all(isinstance(cell, str | int) for cell in cells):
        has_label: Booleans = ~pd.isna(cells)
        if missing_count := text_count - int(has_label.sum()):
            message = f"texts without a label are skipped: {missing_count} of {text_count}"
            warnings.warn(message, skip_file_prefixes=(os.path.dirname(__file__),), stacklevel=2)
            return validate_labels(cells[has_label].tolist(), text_count - missing_count), has_label
    return validate_labels(y, text_count), np.ones(text_count, bool)


def get_label_name(label: Any) -> str:
    """Return the string that a model file has for `label`. Equal numbers have the same one."""
    return str(int(label)) if isinstance(label, float) else str(label)


def format_dictionary(entries: Sequence[str]) -> str:
    """Return a list of words as the text of a jieba dictionary."""
    if not isinstance(entries, list | tuple) or not all(isinstance(e, str) for e in entries):
        raise InputError("dictionary must be a list of words, such as the lines of a jieba file")
    return "\n".join(entries)


def set_text_input_tags(tags: Any) -> Any:
    """Mark scikit-learn's `tags` as those of an estimator whose input is a list of texts."""
    tags.input_tags.string, tags.input_tags.two_d_array = True, False
    return tags
