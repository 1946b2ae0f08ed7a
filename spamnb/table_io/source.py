"""A table file with its reading options, and the destination of its notices."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from spamnb.table_io.table import Table, read_table


@dataclass(frozen=True)
class TableSource:
    path: Path
    on_notice: Callable[[str], None]
    has_header: bool = True
    sheet: str | None = None
    decimal: str | None = None  # the decimal separator, for a table that does not show it

    @contextmanager
    def open_table(self, expected_names: Iterable[str]) -> Iterator[Table]:
        """Yield the table, then report its notices. They often explain an exception, too."""
        table = read_table(self.path, self.has_header, expected_names, self.sheet)
        try:
            yield table
        finally:
            for notice in table.notices:
                self.on_notice(notice)
