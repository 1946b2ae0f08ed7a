"""The pretrained model: naive Bayes over words, plus categorical naive Bayes over the sender.

`scripts/build_starter.py` fits both and freezes them as log-likelihood ratios.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from spamnb.arrays import Floats, Keys
from spamnb.features.key_index import SortedKeyIndex
from spamnb.features.matrix import CountMatrix
from spamnb.models.view import Settings
from spamnb.spam.linear_term import LinearTerm
from spamnb.spam.scoring import DEFAULT_ALPHA, compute_length_norm
from spamnb.tokenization.hashing import INDEX_BITS, hash_tokens

WORDS_FILE = Path(__file__).with_name("starter.npy")
PARAMETERS_FILE = Path(__file__).with_name("starter.json")

# A word entry is a key, followed by 12 bits that hold its log ratio in fixed point.
_RATIO_OFFSET = 2048
_RATIO_RESOLUTION = 1 / 128
_SETTINGS = Settings(DEFAULT_ALPHA)


@dataclass(frozen=True)
class Starter:
    """Its log-odds are the sum of a word term and a sender term."""

    word_entries: Keys  # From `encode_word_entries`.
    word_slope: float
    bias: float
    sender_weights: dict[str, float]  # The log-odds that each sender token adds.

    @staticmethod
    @cache
    def load() -> Starter:
        """Return the starter of this package."""
        word_entries = np.asarray(np.load(WORDS_FILE, mmap_mode="r"))
        return Starter(word_entries, **json.loads(PARAMETERS_FILE.read_bytes()))

    def compute_scores(self, matrix: CountMatrix) -> Floats:
        """Return the starter's own log-odds for each row of `matrix`."""
        return self.create_word_term(matrix).scores + self.create_sender_term(matrix).scores

    def create_word_term(self, matrix: CountMatrix) -> LinearTerm:
        """Score the word features of `matrix`, and add the bias."""
        shifted_keys = matrix.feature_keys << INDEX_BITS
        codes = self.word_entries[self._word_index.find_indices(shifted_keys)] - shifted_keys
        is_known = codes < 2 * _RATIO_OFFSET
        log_ratios = (codes.view(np.int64) - _RATIO_OFFSET) * is_known * _RATIO_RESOLUTION
        # It knows no header words, so only the features that it knows count towards the length.
        length_norms = compute_length_norm(matrix.sum_rows(is_known[matrix.indices]), _SETTINGS)
        return LinearTerm.from_weights(
            matrix, log_ratios, self.word_slope * length_norms, self.bias
        )

    def create_sender_term(self, matrix: CountMatrix) -> LinearTerm:
        """Score the sender tokens of `matrix`, which are not normalized by its length."""
        keys, weights = self._sender_table
        columns = np.searchsorted(matrix.feature_keys, keys)
        is_present = np.searchsorted(matrix.feature_keys, keys, "right") > columns
        column_weights = np.zeros(len(matrix.feature_keys))
        column_weights[columns[is_present]] = weights[is_present]
        return LinearTerm.from_weights(matrix, column_weights, np.ones(matrix.row_count))

    def save(self) -> None:
        np.save(WORDS_FILE, self.word_entries)
        parameters = {
            name: getattr(self, name) for name in ("word_slope", "bias", "sender_weights")
        }
        PARAMETERS_FILE.write_text(json.dumps(parameters, indent=1, sort_keys=True) + "\n")

    @cached_property
    def _word_index(self) -> SortedKeyIndex:
        return SortedKeyIndex(self.word_entries)

    @cached_property
    def _sender_table(self) -> tuple[Keys, Floats]:
        return hash_tokens(self.sender_weights), np.array([*self.sender_weights.values()])


def encode_word_entries(sorted_keys: Keys, log_ratios: Floats) -> Keys:
    """Pack each key and its log ratio into 8 bytes."""
    codes = np.clip(np.rint(log_ratios / _RATIO_RESOLUTION), 1 - _RATIO_OFFSET, _RATIO_OFFSET - 1)
    entries: Keys = sorted_keys << INDEX_BITS | (codes + _RATIO_OFFSET).astype(np.uint64)
    return entries
