"""The protocol of a feature extractor."""

from collections.abc import Sequence
from typing import Protocol

from spamnb.features.matrix import CountMatrix

# Stored with each message. Increment it when any extractor gives other features for some input.
EXTRACTOR_VERSION = 2


class FeatureExtractor(Protocol):
    """Converts messages to a `CountMatrix`. It is picklable, so that workers can run it."""

    @property
    def version(self) -> int:
        """`EXTRACTOR_VERSION`, or an earlier version that a stored model's counts came from."""

    def extract_features(self, messages: Sequence[bytes]) -> CountMatrix:
        """Return one row per message."""

    def get_feature_names(self, message: bytes) -> dict[int, str]:
        """Return a readable name for the key of each feature of `message`."""
