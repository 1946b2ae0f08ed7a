"""Classify or explain the rows of a table of texts."""

from collections.abc import Iterator
from typing import NamedTuple

from spamnb.classification.classifier import BatchClassifier, ClassifiedMessage
from spamnb.errors import InputError
from spamnb.mail.plain_text import PlainText
from spamnb.results import UNSURE
from spamnb.table_io.table import Table
from spamnb.table_io.texts import read_texts
from spamnb.training.labelled_texts import TableOptions


class TextRows(NamedTuple):
    """A table, and the text of each row. A row's name is PATH:N, counting data rows from 1."""

    path: str
    table: Table
    texts: list[str]

    @classmethod
    def from_file(cls, path: str, options: TableOptions) -> TextRows:
        table, texts, _ = read_texts(
            path, options.text_columns, None, options.has_header, sheet=options.sheet
        )
        return cls(path, table, texts)

    def get_message(self, row_number: int) -> tuple[str, bytes]:
        if not 1 <= row_number <= len(self.texts):
            raise InputError(f"{self.path} has {len(self.texts):,} rows, and no row {row_number}")
        return f"{self.path}:{row_number}", PlainText.from_text(self.texts[row_number - 1])

    def iterate_messages(self) -> Iterator[tuple[str, bytes]]:
        return map(self.get_message, range(1, len(self.texts) + 1))


def classify_rows(classifier: BatchClassifier, rows: TextRows) -> Iterator[ClassifiedMessage]:
    """Yield a verdict for every row. An empty text has only the prior, so it is "unsure"."""
    batches = classifier.classify_messages(rows.iterate_messages())
    messages = (message for batch in batches for message in batch)
    for message, text in zip(messages, rows.texts, strict=True):
        yield message if text else message._replace(verdict=message.verdict._replace(label=UNSURE))
