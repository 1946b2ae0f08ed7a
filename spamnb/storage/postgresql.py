"""A model in a PostgreSQL database, which several hosts can share.

Readers take a snapshot and no locks. Writers take turns on one table lock, as in SQLite.
"""

import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import psycopg
from psycopg import sql
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict

from spamnb.errors import InputError, ModelError, UnavailableError
from spamnb.storage.database import LOCK_TIMEOUT_SECONDS, Initializer
from spamnb.storage.schema import FORMAT, TABLES, build_create_statement, validate_format

DEFAULT_SCHEMA = "spamnb"
_FORMAT_TABLE = "spamnb_format"
_ROW_HEADER_BYTES = 24
_CREATION_LOCK_KEY = int.from_bytes(b"spnb")
_COLUMN_TYPES = frozendict(INTEGER="BIGINT", BLOB="BYTEA", REAL="DOUBLE PRECISION")
# Without these, a host that is down takes minutes to detect. The URL's own values prevail.
_DEFAULT_PARAMETERS = frozendict(
    connect_timeout=5,
    tcp_user_timeout=10_000,
    keepalives_idle=5,
    keepalives_interval=2,
    fallback_application_name="spamnb",
)
_CONFIGURE_SESSION = f"""
    SET lock_timeout = '{LOCK_TIMEOUT_SECONDS}s';
    SET jit = off;
    SET enable_seqscan = off;  -- A table can grow a thousandfold before it is next analysed.
    SET plan_cache_mode = force_generic_plan;
    SELECT set_config(name, 'on', false) FROM pg_settings
        WHERE name = 'synchronous_commit' AND setting = 'off';
    SELECT set_config(name, '{DEFAULT_SCHEMA}', false) FROM pg_settings
        WHERE name = 'search_path' AND source != 'client'"""
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_BEGIN_WRITE = f"BEGIN ISOLATION LEVEL READ COMMITTED; LOCK {_FORMAT_TABLE} IN EXCLUSIVE MODE"


class PostgresqlDatabase:
    """A `Database` in the schema `spamnb`, or in the `search_path` that the URL sets."""

    path = None

    def __init__(self, url: str) -> None:
        self._parameters = _parse_url(url)
        self.name = _format_url(self._parameters)

    def connect(self, is_write: bool) -> PostgresqlConnection | None:
        connection = PostgresqlConnection(self._parameters)
        try:
            if connection.has_model():
                (version,) = connection.execute(f"SELECT version FROM {_FORMAT_TABLE}").fetchone()
                validate_format(self.name, version)
                return connection
        except BaseException:
            connection.close()
            raise
        connection.close()
        return None

    def create(self, initialize: Initializer) -> None:
        with closing(PostgresqlConnection(self._parameters)) as connection:
            connection.execute("SELECT pg_advisory_lock(?)", (_CREATION_LOCK_KEY,))
            connection.execute("BEGIN")
            if connection.has_model():
                raise FileExistsError(errno.EEXIST, "a model exists there already", self.name)
            connection.create_tables()
            initialize(connection)
            connection.commit()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            # SQLSTATE classes: 08 is a connection exception, and 57P a server that stops or starts.
            is_transient = isinstance(error, psycopg.OperationalError) and (
                error.sqlstate is None or error.sqlstate.startswith(("08", "57P"))
            )
            message = f"{self.name}: {str(error).strip().partition('\n')[0]}"
            # The driver's exception refers to the connection, and so to the password.
            raise (UnavailableError if is_transient else ModelError)(message) from None


class PostgresqlConnection:
    """A `Connection`."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        parameters = {**_DEFAULT_PARAMETERS, **parameters, "client_encoding": "UTF8"}
        self._driver = psycopg.connect(autocommit=True, **parameters)
        self._driver.adapters.register_dumper(bool, _IntegerBoolDumper)
        try:
            self._driver.execute(_CONFIGURE_SESSION)
        except BaseException:
            self.close()
            raise

    def has_model(self) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return self.execute(query, (_FORMAT_TABLE,)).fetchone() is not None

    def create_tables(self) -> None:
        query = "SELECT current_schema(), (parse_ident(current_setting('search_path'), false))[1]"
        existing_schema, schema = self.execute(query).fetchone()
        if existing_schema is None:
            self._driver.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(schema)))
        self.execute(f"CREATE TABLE {_FORMAT_TABLE} AS SELECT {FORMAT} AS version")
        for table in TABLES:
            statement = build_create_statement(table)
            for sqlite_type, postgresql_type in _COLUMN_TYPES.items():
                statement = statement.replace(sqlite_type, postgresql_type)
            self.execute(statement)
        # Hashes do not compress, and trying costs more than reading them.
        self.execute("ALTER TABLE packed_counts ALTER records SET STORAGE EXTERNAL")

    def begin(self, is_write: bool) -> bool:
        try:
            self._driver.execute((_BEGIN_WRITE if is_write else _BEGIN_READ), prepare=False)
        except psycopg.Error:
            if self._driver.closed:  # The server has restarted, or dropped an idle connection.
                return False
            raise
        return True

    def commit(self) -> None:
        self._driver.commit()

    def rollback(self) -> None:
        try:
            self._driver.rollback()
        except psycopg.Error:  # The error that ended the transaction is the one to report.
            self.close()

    def execute(self, statement: str, parameters: Sequence[object] = (), /) -> Any:
        return self._driver.execute(_convert_placeholders(statement), parameters, binary=True)

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        rows = iter(rows)
        if (first_row := next(rows, None)) is not None:
            self._driver.cursor().executemany(
                _convert_placeholders(statement), chain([first_row], rows)
            )

    def select_in(
        self, query: str, values: list[int] | list[bytes], parameters: Sequence[object]
    ) -> list[Any]:
        # An array literal is several times as fast to build as psycopg's adaptation of a list.
        if isinstance(values[0], bytes):
            elements = [f'"\\\\x{value.hex()}"' for value in values]
        else:
            elements = list(map(str, values))
        query = f"{query.removesuffix('IN')}= ANY (?)"
        rows: list[Any] = self.execute(query, (*parameters, f"{{{','.join(elements)}}}")).fetchall()
        return rows

    def stream_rows(self, query: str) -> Iterator[Any]:
        with self._driver.cursor("stream", binary=True) as cursor:
            cursor.itersize = 256
            yield from cursor.execute(query.encode())

    def insert_rows(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        with self._driver.cursor().copy(f"COPY {table} FROM STDIN".encode()) as copy:
            for row in rows:
                copy.write_row(row)

    def get_size(self) -> int:
        """Count the data of live rows. The server's files also hold indexes and dead rows."""
        query = "SELECT coalesce(sum(pg_column_size(stored) - ?), 0) FROM {} AS stored"
        cursors = (self.execute(query.format(table), (_ROW_HEADER_BYTES,)) for table in TABLES)
        return sum(cursor.fetchone()[0] for cursor in cursors)

    def verify_integrity(self) -> None:
        pass  # Pages and indexes are the server's to check.

    def compact(self) -> None:
        pass  # Autovacuum reclaims dead rows, without the locks that would block readers.

    def close(self) -> None:
        self._driver.close()

    def abandon(self) -> None:
        # psycopg closes no connection that another process opened, but it warns on collection.
        _inherited_connections.append(self)


_inherited_connections: list[PostgresqlConnection] = []


class _IntegerBoolDumper(Dumper):
    """The schema stores Booleans as integers, as SQLite does."""

    oid = psycopg.adapters.types["int8"].oid

    def dump(self, obj: bool) -> bytes:
        return b"1" if obj else b"0"


@lru_cache(maxsize=256)
def _convert_placeholders(statement: str) -> bytes:
    return statement.replace("%", "%%").replace("?", "%s").encode()


def _parse_url(url: str) -> dict[str, Any]:
    """Raise an error that quotes no part of `url`, as any part of it may be the password."""
    with suppress(psycopg.Error, UnicodeError):
        parameters = conninfo_to_dict(url)
        # An unescaped delimiter moves a part of the password to a field that messages show.
        address = "".join(str(parameters.get(name, "")) for name in ("host", "port", "dbname"))
        if "@" not in address and "?" not in str(parameters.get("user")):
            return parameters
    raise InputError(
        "the model's postgresql:// URL is not valid; in a password, percent-encode @ / ? & and %"
    )


def _format_url(parameters: dict[str, Any]) -> str:
    """Return a URL with only the fields that identify the model."""
    user = f"{parameters['user']}@" if "user" in parameters else ""
    port = f":{parameters['port']}" if "port" in parameters else ""
    query = "&".join(f"{k}={v}" for k, v in parameters.items() if k in ("service", "options"))
    url = f"postgresql://{user}{parameters.get('host', '')}{port}/{parameters.get('dbname', '')}"
    return f"{url}?{query}" if query else url
