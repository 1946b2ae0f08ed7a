"""fastText's training format: one text a line, with words such as `__label__sport` in it."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path

from spamnb import charsets
from spamnb.table_io import limits
from spamnb.table_io.labels import read_labels
from spamnb.table_io.table import Table
from spamnb.table_io.texts import TextTable

_LABEL = re.compile(r"(?<!\S)__label__(\S*?),?(?:\s+,)?(?!\S)")
_SNIFF_BYTES = 2**16


def is_fasttext_file(path: str) -> bool:
    """Return whether most of the first lines of the file at `path` have a label."""
    with open(path, "rb") as file:
        head = file.read(_SNIFF_BYTES)
    if b"__label__" not in head and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return False
    lines = [line for line in _split_lines(head) if line.strip()]
    return 2 * sum(bool(_LABEL.search(line)) for line in lines) > len(lines)


def read_fasttext(path: str, known_labels: Iterable[str] = ()) -> TextTable:
    """Return the text and label of each non-blank line, as `read_texts` does for a table."""
    limits.check_bytes(Path(path).stat().st_size)
    lines = _split_lines(Path(path).read_bytes())
    line_numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    limits.check_shape(len(line_numbers), 2)
    rows = [
        [_LABEL.sub("", line).strip(), ";".join(sorted(set(_LABEL.findall(line))))]
        for line in lines
        if line.strip()
    ]
    table = Table(Path(path), ["text", "__label__"], rows, line_numbers, [])
    return TextTable(table, table.get_cells(0), read_labels(table, 1, known_labels))


def _split_lines(data: bytes) -> list[str]:
    return re.split(r"\r\n?|\n", charsets.decode_bytes(data))
