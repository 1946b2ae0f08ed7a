"""Copy a whole model between stores, row by row."""

from functools import partial

from spamnb.errors import CorruptionError
from spamnb.storage.database import Connection
from spamnb.storage.schema import TABLES
from spamnb.storage.sqlite import SqliteDatabase
from spamnb.storage.store import ModelStore
from spamnb.storage.transaction import Transaction


def copy_to_new_store(source: ModelStore, target: ModelStore) -> None:
    """Create `target` from one snapshot of `source`, or raise FileExistsError."""
    with source.begin_read_transaction() as snapshot, target.database.translate_errors():
        target.database.create(partial(_copy_tables, snapshot))


def replace_contents(source: ModelStore, target: ModelStore) -> None:
    """Make `target` a copy of `source` in one write transaction, so its users need not stop."""
    try:
        if not target.has_model():
            return copy_to_new_store(source, target)
        target.verify_integrity()
    except CorruptionError:
        if not isinstance(database := target.database, SqliteDatabase):
            raise
        # A file with damaged pages cannot be written in place.
        with source.begin_read_transaction() as snapshot, database.translate_errors():
            return database.create(partial(_copy_tables, snapshot), replace=True)
    with (
        target.begin_write_transaction() as transaction,
        source.begin_read_transaction() as snapshot,
    ):
        _require_same_kind(snapshot, transaction)
        _copy_tables(snapshot, transaction.connection)


def _require_same_kind(snapshot: Transaction, transaction: Transaction) -> None:
    try:
        transaction.require_kind(snapshot.get_kind())
    except CorruptionError:
        return  # The row that names the target's kind is itself to be restored.


def _copy_tables(snapshot: Transaction, target: Connection) -> None:
    for table in TABLES:
        target.execute(f"DELETE FROM {table}")
        target.insert_rows(table, snapshot.connection.stream_rows(f"SELECT * FROM {table}"))
