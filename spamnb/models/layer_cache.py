"""`LayerCache`: builds each transaction's view from what earlier transactions have read."""

from typing import Any

from spamnb.models.view import ModelView, Settings
from spamnb.storage.layer import Layer
from spamnb.storage.layer_table import (
    EMPTY_LAYER,
    LayerVersion,
    find_layer_versions,
    get_unused_layer_id,
    update_revision,
)
from spamnb.storage.transaction import Transaction


class LayerCache:
    """Holds the site's layer and the latest user's, so its memory does not grow with the users."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._layers: dict[LayerVersion, Layer] = {}
        self._settings: Settings | None = None

    def load_view(self, transaction: Transaction, user: str | None) -> ModelView:
        """Return a view whose layers are shared with later views, and must not be changed."""
        versions = find_layer_versions(transaction, user)
        if self._settings is None or versions[0] not in self._layers:
            transaction.require_kind(self._kind)
            self._settings = Settings.from_transaction(transaction)
        self._layers = {
            version: self._layers.get(version) or Layer(transaction, version.id)
            for version in versions
        }
        for layer in self._layers.values():
            layer.attach_transaction(transaction)
        return ModelView(self._settings, list(self._layers.values()))

    def load_writable_view(self, transaction: Transaction, user: str | None) -> ModelView:
        """Return a view whose last layer is its own, so that a rollback leaves nothing stale."""
        view = self.load_view(transaction, user)
        layer_id = view.layer.id
        if layer_id == EMPTY_LAYER.id:
            layer_id = get_unused_layer_id(transaction)
        update_revision(transaction, layer_id, user)
        self._layers.popitem()
        view.layers[-1] = Layer(transaction, layer_id)
        return view

    def __reduce__(self) -> tuple[Any, ...]:
        return LayerCache, (self._kind,)
