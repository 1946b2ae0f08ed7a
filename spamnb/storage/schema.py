"""The tables of the current model format, in SQL that both SQLite and PostgreSQL accept."""

from spamnb.errors import ModelError

FORMAT = 2

TABLES = frozendict(
    metadata="""layer INTEGER, name TEXT, json BLOB, checksum INTEGER,
        PRIMARY KEY (layer, name)""",
    # layer_table.py: layer 0 is the site's, and each user has another.
    layers="id INTEGER PRIMARY KEY, name BLOB UNIQUE, revision INTEGER",
    # stored_table.py: feature counts, and the stem of each word of a topic model.
    counts="bucket INTEGER PRIMARY KEY, records BLOB, checksum INTEGER",
    stems="bucket INTEGER PRIMARY KEY, records BLOB, checksum INTEGER",
    # packed_table.py: the feature counts of a user who has few.
    packed_counts="layer INTEGER PRIMARY KEY, records BLOB, checksum INTEGER",
    # training_log.py: every learned message, and the weight and features of those retained.
    messages="""id INTEGER PRIMARY KEY, layer INTEGER, digest BLOB, label TEXT,
        is_correction INTEGER, origin BLOB, extractor_version INTEGER, UNIQUE (layer, digest)""",
    retained="""layer INTEGER, message INTEGER, weight REAL, is_sampled INTEGER,
        is_suspect INTEGER, entry_count INTEGER, PRIMARY KEY (layer, message)""",
    features="message INTEGER PRIMARY KEY, keys BLOB, entry_values BLOB, checksum INTEGER",
    # sender_table.py: correspondents, and the allow and block lists.
    senders="layer INTEGER, hash BLOB, kind TEXT, name TEXT, PRIMARY KEY (layer, hash, kind)",
    # scan_table.py: what each training source contained when it was last read.
    scans="layer INTEGER, path BLOB, label TEXT, records BLOB, PRIMARY KEY (layer, path, label)",
    # state.py: the arrays of a saved estimator.
    arrays="number INTEGER PRIMARY KEY, npy BLOB, checksum INTEGER",
)


def build_create_statement(table: str) -> str:
    return f"CREATE TABLE {table} ({TABLES[table]})"


def validate_format(location: str, stored_format: int) -> int:
    if stored_format > FORMAT:
        raise ModelError(
            f"{location} has format {stored_format}, newer than this spamnb reads ({FORMAT}):"
            " upgrade spamnb"
        )
    return stored_format
