import json

import numpy as np
import pytest
from sklearn import metrics as reference

from spamnb.cli.metrics import print_metrics
from spamnb.evaluation.metrics import (
    compute_calibration_error,
    compute_metrics,
    compute_spam_metrics,
)


def test_metrics_equal_those_of_scikit_learn():
    rng, classes = np.random.default_rng(0), np.array(["a", "b", "c"])
    labels, probabilities = rng.choice(classes, 200).tolist(), rng.dirichlet([1, 1, 1], 200)
    predicted_labels, metrics = (
        classes[probabilities.argmax(axis=1)],
        compute_metrics(labels, classes.tolist(), probabilities),
    )
    assert metrics["accuracy"] == reference.accuracy_score(labels, predicted_labels)
    assert metrics["log_loss"] == pytest.approx(reference.log_loss(labels, probabilities))
    assert metrics["macro_f1"] == pytest.approx(
        reference.f1_score(labels, predicted_labels, average="macro")
    )
    confusion = [list(row.values()) for row in metrics["confusion"].values()]
    assert confusion == reference.confusion_matrix(labels, predicted_labels).tolist()
    assert metrics["classes"]["b"]["recall"] == confusion[1][1] / sum(confusion[1])


def test_unknown_label_counts_as_an_error_and_gives_valid_json():
    metrics = compute_metrics(["a", "new"], ["a", "b"], np.array([[1.0, 0], [1.0, 0]]))
    assert metrics["accuracy"] == 0.5
    assert metrics["classes"]["new"] == {"precision": None, "recall": 0, "examples": 1}
    json.dumps(metrics, allow_nan=False)


def test_spam_metrics_match_a_worked_example():
    verdicts = ["ham", "ham", "unsure", "spam", "unsure", "spam"]
    metrics = compute_spam_metrics([0, 0, 0, 0, 1, 1], [-9, -8, 1, 100, 2, 200], verdicts)
    assert metrics["one_minus_roca_percent"] == pytest.approx(100 / 8)  # 100 outranks 2, not 200.
    assert (metrics["ham_lost"], metrics["spam_missed"], metrics["unsure"]) == (1 / 4, 1 / 2, 2 / 6)
    assert metrics["verdicts"]["ham"] == {"ham": 2, "unsure": 1, "spam": 1}


def test_spam_metrics_are_undefined_without_spam():
    metrics = compute_spam_metrics([False, False], [-3, 9], ["ham", "spam"])
    assert metrics["ham_lost"] == 0.5
    assert metrics["one_minus_roca_percent"] is metrics["spam_missed"] is None


def test_calibration_errors_in_different_bins_do_not_cancel():
    probabilities = np.array([0.25, 0.25, 0.75, 0.75])
    assert compute_calibration_error([True, False, True, False], probabilities) == 0.25


def test_print_metrics_lists_top_confusions_without_escapes(capsys):
    classes = [f"\x1b[2J{number}" for number in range(12)]
    print_metrics("Title", compute_metrics(classes, classes, np.eye(12)[[1, *range(1, 12)]]), False)
    out = capsys.readouterr().out
    assert "\x1b" not in out
    assert out.splitlines()[-1].split() == ["\ufffd[2J0", "\ufffd[2J1", "1"]
