"""`ModelView`: a model's settings and layers within one transaction."""

import math
from dataclasses import dataclass
from typing import Any

from spamnb.errors import InputError
from spamnb.features.extractor import EXTRACTOR_VERSION
from spamnb.storage.layer import Layer
from spamnb.storage.transaction import SITE_LAYER, Transaction, create_corruption_error


@dataclass(frozen=True)
class Settings:
    """Fixed when a model is created."""

    alpha: float
    dictionary: str = ""  # The text of a jieba user dictionary.
    textbook: bool = False
    starter: bool = False
    # Only for topic models.
    class_weight: str | dict[str, float] | None = None  # "balanced", or a factor for each label.
    short_keys: bool = False  # Format 1 did not shorten keys.

    def __post_init__(self) -> None:
        if not 0 < self.alpha < math.inf:
            raise InputError(f"alpha must be above 0, got {self.alpha}")

    @classmethod
    def from_transaction(cls, transaction: Transaction) -> Settings:
        stored: dict[str, Any] | None = transaction.get_metadata("settings")
        if stored is None:
            raise create_corruption_error(transaction.location, "its settings are missing")
        return cls(**stored)


@dataclass
class ModelView:
    settings: Settings
    layers: list[Layer]  # The site's, then the user's if one is selected.

    @property
    def layer(self) -> Layer:
        """The layer that learns."""
        return self.layers[-1]

    @property
    def site_layer(self) -> Layer:
        return self.layers[SITE_LAYER]

    @property
    def has_format_1_digests(self) -> bool:
        return "1" in self.layer.totals.version_counts

    @property
    def extractor_version(self) -> int:
        """The version that most of the site's messages have, whose keys its counts match best."""
        counts = self.site_layer.totals.version_counts
        return int(max(counts, key=lambda version: (counts[version], version), default=0)) or (
            EXTRACTOR_VERSION
        )

    @property
    def message_count(self) -> int:
        return sum(sum(layer.totals.message_counts.values()) for layer in self.layers)

    def get_message_count(self, label: str) -> int:
        """Return how many messages all the layers together have under `label`."""
        return sum(layer.totals.message_counts.get(label, 0) for layer in self.layers)
