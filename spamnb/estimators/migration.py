"""Read a `TextClassifier` that version 0.1 saved or pickled."""

import sys
from collections import Counter
from typing import Any

import numpy as np

from spamnb.base_estimator import Labels
from spamnb.estimators.inputs import get_label_name
from spamnb.features.matrix import CountMatrix, FeatureVector
from spamnb.models.view import Settings
from spamnb.naive_bayes.calibration import fit_inverse_temperature
from spamnb.naive_bayes.count_table import CountTable, SortedRun, encode_cells
from spamnb.naive_bayes.counts import FeatureCounts
from spamnb.topics.calibration import Calibration
from spamnb.topics.counts import TextCounts, compute_feature_digest
from spamnb.topics.features import TextExtractor, normalize_rows
from spamnb.topics.text_log import LoggedText

_CALIBRATION_TEXTS = 1000


class _PickledObject:
    """Receives the attributes of an object whose class no longer exists."""


# A pickle names these classes by their modules, and imports TextClassifier before any of them.
TextSums = Cells = Vocabulary = _PickledObject
for _module in ("estimators.text_sums", "topics.cells", "topics.vocabulary"):
    sys.modules[f"spamnb.{_module}"] = sys.modules[__name__]


def convert_pickled_sums(sums: Any) -> dict[str, Any]:
    """Return the state that version 0.1 would have saved for its `TextSums`."""
    run = SortedRun.from_runs([SortedRun(*run) for run in sums.cells.runs])
    return {
        **vars(sums),
        "cells": (run.cells, run.counts),
        "words": sums.vocabulary.spellings,
        "stems": sums.vocabulary.stems,
        "examples": [(*name, *example) for name, example in sums.examples.items()],
    }


def convert_state(
    state: dict[str, Any], classes: Labels, settings: Settings, inverse_temperature: float | None
) -> TextCounts:
    """Return counts that score as the saved ones did, until they next need calibration."""
    stems = {key: stem for key, stem in sorted(dict(state["stems"]).items()) if stem}
    stem_run = SortedRun(
        encode_cells(np.array(list(stems), np.uint64), 0), np.array(list(stems.values()), float)
    )
    extractor = TextExtractor(
        settings.dictionary, version=1, short_keys=False, learned_stems=CountTable(stem_run)
    )
    labels = list(map(get_label_name, classes.tolist()))
    counts = FeatureCounts(CountTable(), state["totals"].copy(), state["texts"].copy())
    counts.add_run(SortedRun(*state["cells"]))
    text_counts = +Counter(dict(zip(labels, map(int, state["texts"]), strict=True)))
    model = TextCounts(extractor, counts, labels, text_counts, words=dict(state["words"]))
    examples = sorted(state["examples"], key=lambda example: example[:2])
    examples = [
        (get_label_name(label), FeatureVector(keys), copies)
        for key_sum, label, keys, copies in examples
        if key_sum <= state["highest_hash"]
    ]
    rows = normalize_rows(CountMatrix.from_rows([row for _, row, _ in examples])).split_rows()
    model.log.add_texts(
        LoggedText(compute_feature_digest(row), label, 1.0, row, extractor.version)
        for (label, _, copies), row in zip(examples, rows, strict=True)
        for _ in range(copies)
    )
    predictor = model.create_predictor(settings, is_calibrated=False)
    sample = [
        (row, predictor.labels.index(label), copies)
        for (label, _, copies), row in zip(examples[:_CALIBRATION_TEXTS], rows, strict=False)
        if text_counts[label] > copies
    ]
    if inverse_temperature is None and sample:
        sample_rows, class_indices, copy_counts = zip(*sample, strict=True)
        own_weights = np.zeros((len(sample), len(predictor.labels)))
        own_weights[np.arange(len(sample)), class_indices] = copy_counts
        matrix = CountMatrix.from_rows(sample_rows)
        scores = predictor.scorer.compute_leave_one_out_scores(matrix, own_weights)
        inverse_temperature = fit_inverse_temperature(scores, np.array(class_indices))
    model.calibration = Calibration(inverse_temperature or 1.0)
    model.calibrated_for = settings.alpha, predictor.labels
    return model
