"""Save and load a fitted estimator whole, as JSON and plain arrays."""

import io
import json
import os
import zlib
from contextlib import closing
from typing import Any

import numpy as np

from spamnb.errors import InputError, ModelError
from spamnb.storage.location import Location
from spamnb.storage.store import open_store
from spamnb.storage.transaction import Transaction

_ARRAY = "$array"


def save_state(path: str | os.PathLike[str], kind: str, state: dict[str, Any]) -> None:
    """Create a model of this kind, or replace one, but never a file of any other kind."""
    arrays: list[bytes] = []

    def encode_array(value: object) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise InputError(f"a model file cannot hold {type(value).__name__} objects")
        npy = io.BytesIO()
        np.save(npy, value, allow_pickle=False)
        arrays.append(npy.getvalue())
        return {_ARRAY: len(arrays) - 1}

    text = json.dumps(state, default=encode_array)
    with closing(open_store(path, {"kind": kind})) as store:
        with store.begin_write_transaction() as transaction:
            transaction.require_kind(kind)
            transaction.set_metadata("state", text)
            transaction.set_metadata("messages", state.get("messages", {}))
            replaced = transaction.execute("DELETE FROM arrays").rowcount
            rows = [(number, npy, zlib.crc32(npy)) for number, npy in enumerate(arrays)]
            transaction.execute_many("INSERT INTO arrays VALUES (?, ?, ?)", rows)
        if replaced:
            store.compact()


def delete_state(transaction: Transaction) -> None:
    transaction.execute("DELETE FROM arrays")
    transaction.execute("DELETE FROM metadata WHERE name IN ('state', 'messages')")


def load_state(path: Location | None, kind: str) -> dict[str, Any]:
    def decode_array(fields: dict[str, Any]) -> Any:
        if list(fields) != [_ARRAY]:
            return fields
        query = "SELECT npy, checksum FROM arrays WHERE number = ?"
        row = transaction.execute(query, fields[_ARRAY]).fetchone()
        return np.load(
            io.BytesIO(transaction.verify_checksum(*row or (None, None))), allow_pickle=False
        )

    with closing(open_store(path)) as store, store.begin_read_transaction() as transaction:
        transaction.require_kind(kind)
        saved = transaction.get_metadata("state")
        if saved is None:
            raise ModelError(f"{store.location} holds no fitted model: fit it again")
        state: dict[str, Any] = json.loads(saved, object_hook=decode_array)
        return state
