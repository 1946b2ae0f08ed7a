"""Save and load an estimator as a model file, which unlike a pickle cannot run code."""

import os
from collections.abc import Set
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from spamnb.base_estimator import Labels
from spamnb.storage.state import load_state, save_state

type State = dict[str, Any]


class PersistenceMixin(BaseEstimator):  # type: ignore[misc]
    """A subclass exports what it has learned as JSON values and arrays, and imports it again."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the parameters and all that was learned. No other kind of file is replaced."""
        check_is_fitted(self)
        # Every kind of collection is saved as a list.
        settings = {
            name: sorted(value) if isinstance(value, Set) else np.asarray(value).tolist()
            for name, value in self.get_params().items()
        }
        save_state(path, type(self).__name__, {"settings": settings, **self._export_state()})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved estimator, which can go on learning."""
        state = load_state(path, cls.__name__)
        estimator = cls(**state["settings"])
        estimator._import_state(state)
        return estimator

    def _export_state(self) -> State:
        raise NotImplementedError

    def _import_state(self, state: State) -> None:
        raise NotImplementedError


def encode_labels(labels: Labels) -> Any:
    """Return `labels` in a form that a model file can hold: pandas gives strings as objects."""
    return labels.tolist() if labels.dtype == object else labels


def decode_labels(labels: Any) -> Labels:
    return np.array(labels, object) if isinstance(labels, list) else np.asarray(labels)
