"""The stems of common English words, which scripts/build_stems.py computes with nltk.

Importing nltk here would take longer than classifying ten thousand mails. Stored models depend on
the table: a change to it needs a new `EXTRACTOR_VERSION`.
"""

from functools import cache
from pathlib import Path

import numpy as np

from spamnb.arrays import Keys
from spamnb.features.key_index import SortedKeyIndex

STEMS_FILE = Path(__file__).with_name("stems.npy")


def find_stem_keys(word_keys: Keys) -> Keys:
    """Return the key of each word's stem, or the word's own key if the table has none."""
    (known_keys, stem_keys), index = _load_stem_table()
    indices = index.find_indices(word_keys)
    return np.where(known_keys[indices] == word_keys, stem_keys[indices], word_keys)


@cache
def _load_stem_table() -> tuple[Keys, SortedKeyIndex]:
    table = np.asarray(np.load(STEMS_FILE, mmap_mode="r"))
    return table, SortedKeyIndex(table[0])
