"""The list of a model's layers: the site's, and one for each user who has taught the model.

A layer's *revision* is a random number that every write replaces. What was read from a layer is
valid for as long as its revision is the same, across connections, restores and replaced files.
"""

import os
from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.storage.transaction import SITE_LAYER, Transaction, create_corruption_error

MAX_USER_NAME_BYTES = 512


class LayerVersion(NamedTuple):
    id: int
    revision: int


# The layer of a user who has taught nothing. No row in any table has this id.
EMPTY_LAYER = LayerVersion(-1, 0)


def encode_user_name(user: str | None) -> bytes:
    """Return the stored name of `user`. The site's layer has the empty name."""
    if user is None:
        return b""
    if not isinstance(user, str):
        raise InputError(f"user must be a string, got {type(user).__name__}")
    name = user.encode(errors="surrogatepass")
    if not 0 < len(name) <= MAX_USER_NAME_BYTES:
        raise InputError(f"a user name must have 1 to {MAX_USER_NAME_BYTES} bytes, got {len(name)}")
    return name


def find_layer_versions(transaction: Transaction, user: str | None) -> list[LayerVersion]:
    """Return the site's layer, and then that of `user` if one is given."""
    query = "SELECT id, revision FROM layers WHERE id = ? OR name = ?"
    rows = transaction.execute(query, SITE_LAYER, encode_user_name(user))
    versions = sorted(map(LayerVersion._make, rows))
    if not versions or versions[0].id != SITE_LAYER:
        raise create_corruption_error(transaction.location, "its site layer is missing")
    return versions if user is None or len(versions) > 1 else [*versions, EMPTY_LAYER]


def list_users(transaction: Transaction) -> dict[str, int]:
    """Return each user's layer id, in order of name."""
    rows = transaction.execute("SELECT name, id FROM layers WHERE id != ?", SITE_LAYER)
    return {name.decode(errors="surrogatepass"): layer_id for name, layer_id in sorted(rows)}


def get_unused_layer_id(transaction: Transaction) -> int:
    return int(transaction.execute("SELECT max(id) + 1 FROM layers").fetchone()[0])


def update_revision(transaction: Transaction, layer_id: int, user: str | None) -> None:
    """Record that a layer has changed. A new layer is listed under `user`."""
    statement = (
        "INSERT INTO layers VALUES (?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET revision = excluded.revision"
    )
    revision = int.from_bytes(os.urandom(8), signed=True)
    transaction.execute(statement, layer_id, encode_user_name(user), revision)
