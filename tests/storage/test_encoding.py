import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spamnb.features.matrix import FeatureVector
from spamnb.naive_bayes.count_table import SortedRun, encode_cells
from spamnb.storage.encoding import (
    BUCKET_SHIFT,
    decode_buckets,
    decode_features,
    encode_buckets,
    encode_features,
)
from spamnb.tokenization.hashing import SHORT_KEY_MASK
from spamnb.topics.features import TextExtractor

keys = st.integers(0, 2**52 - 1)
short_keys = keys.map(lambda key: key & int(SHORT_KEY_MASK))
counts = st.floats(2.0**-40, 2.0**52) | st.sampled_from([0.5, 1.0, -3.0])
entries = st.dictionaries(keys | short_keys, counts) | st.dictionaries(short_keys, counts)


def split_entries(entries):
    sorted_keys = sorted(entries)
    return np.array(sorted_keys, np.uint64), np.array([entries[key] for key in sorted_keys])


@given(entries)
def test_features_round_trip_exactly(entries):
    keys, values = split_entries(entries)
    decoded = decode_features(*encode_features(FeatureVector(keys, values)))
    assert dict(zip(decoded.keys.tolist(), decoded.values.tolist(), strict=True)) == entries


@given(entries, st.sampled_from([0, 1, 4095]), st.booleans())
def test_buckets_round_trip_exactly(entries, class_index, is_written_separately):
    keys, counts = split_entries(entries)
    run = SortedRun(encode_cells(keys, class_index), counts)
    cell_buckets = (run.cells >> BUCKET_SHIFT).astype(int)
    rows = []
    for bucket in sorted({0, *cell_buckets.tolist()}):
        mask = (cell_buckets == bucket) | (not is_written_separately)
        [data] = encode_buckets(SortedRun(run.cells[mask], counts[mask]), np.array([bucket]))
        rows.append((bucket, data))
    decoded = decode_buckets(rows)
    assert decoded.cells.tolist() == run.cells.tolist()
    assert decoded.counts.tolist() == counts.tolist()


def test_text_features_take_four_bytes_each():
    [row] = TextExtractor().extract_features(["Subject: 发票\n\nrockets in 1969"]).split_rows()
    assert sum(map(len, encode_features(row))) == 4 * (len(row.keys) + 7) + 1  # It has 7 kinds.
