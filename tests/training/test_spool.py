from contextlib import closing

import numpy as np

from spamnb.features.matrix import FeatureVector
from spamnb.training import spool


def test_spool_returns_features_when_reads_and_writes_alternate(tmp_path):
    keys = [np.arange(length, dtype=np.uint64) for length in range(9)]
    rows = [FeatureVector(row, row / 2 if len(row) % 2 else None) for row in keys]
    offsets = []
    with closing(spool.FeatureSpool(tmp_path, max_memory_bytes=100)) as feature_spool:
        for row in rows:
            offsets.append(feature_spool.write_features(spool.serialize_features(row)))
            feature_spool.read_features(offsets[0])
        np.testing.assert_equal(list(map(feature_spool.read_features, offsets)), rows)
        assert list(tmp_path.iterdir()) == []
