"""Compare spamnb with scikit-learn on short texts (five-fold) and on count matrices (speed)."""

import argparse
import csv
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import naive_bayes
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.svm import LinearSVC

from spamnb import ComplementNB, MultinomialNB, TextClassifier
from spamnb.mail.plain_text import encode_rows
from spamnb.tokenization.chinese import load_segmenter
from spamnb.topics.model import TopicModel

FEATURE_COUNT = 200_000
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
THUCNEWS = "THUCNews titles"

type Row = tuple[str, ...]


class Dataset(NamedTuple):
    texts: Any
    segmented_texts: Any  # jieba's words, for the peers.
    labels: Any


def load_datasets(directory: Path) -> dict[str, Dataset]:
    def read_lines(name: str | Path) -> list[str]:
        return (directory / name).read_text(encoding="utf-8").rstrip("\n").split("\n")

    titles = read_lines("thucnews-titles/dev.txt") + read_lines("thucnews-titles/test.txt")
    sms_paths = [path for path in (directory / "zh-spam-sms-fbs").iterdir() if not path.suffix]
    rows_by_name = {
        THUCNEWS: [line.rsplit("\t", 1)[::-1] for line in titles],
        "Chinese spam SMS": [
            [path.name, line] for path in sorted(sms_paths) for line in read_lines(path.absolute())
        ],
        "Takeaway reviews": list(csv.reader(read_lines("zh-sentiment/waimai_10k.csv")))[1:],
        "SMS": [line.split("\t", 1) for line in read_lines("sms-spam/SMSSpamCollection")],
    }
    datasets, segment = {}, load_segmenter()
    for name, rows in rows_by_name.items():
        labels_by_text = {text: label for label, text in rows}  # Copies would leak across folds.
        texts, labels = list(labels_by_text), list(labels_by_text.values())
        segmented = [text if text.isascii() else " ".join(segment(text)) for text in texts]
        datasets[name] = Dataset(
            *(np.array(column, object) for column in (texts, segmented, labels))
        )
    return datasets


def list_peer_features(segmented_text: str) -> list[str]:
    """Return the words and symbols, their pairs, and the Chinese characters."""
    words = re.findall(r"\w+|[^\w\s]", segmented_text.lower())
    return [*words, *map(" ".join, pairwise(words)), *re.findall("[\u4e00-\u9fff]", segmented_text)]


def predict_fold(data: Dataset, train: Any, test: Any, class_weight: str | None) -> list[Any]:
    """Return the predictions of spamnb, LinearSVC and scikit-learn's ComplementNB."""
    model = TextClassifier(class_weight=class_weight).fit(data.texts[train], data.labels[train])
    vectorizer = TfidfVectorizer(analyzer=list_peer_features, sublinear_tf=True)
    train_matrix = vectorizer.fit_transform(data.segmented_texts[train])
    test_matrix = vectorizer.transform(data.segmented_texts[test])
    peers = LinearSVC(class_weight=class_weight, random_state=0), naive_bayes.ComplementNB()
    return [
        model.predict(data.texts[test]),
        *(peer.fit(train_matrix, data.labels[train]).predict(test_matrix) for peer in peers),
    ]


def cross_validate(data: Dataset, metric: Any, class_weight: str | None = None) -> list[str]:
    predictions = np.empty((3, len(data.labels)), object)
    for train, test in FOLDS.split(data.texts, data.labels):
        predictions[:, test] = predict_fold(data, train, test, class_weight)
    return [f"{metric(data.labels, predicted):.2%}" for predicted in predictions]


def measure_accuracy(datasets: dict[str, Dataset]) -> Iterator[Row]:
    yield "Accuracy", "spamnb", "LinearSVC", "ComplementNB"
    for name, data in datasets.items():
        yield name, *cross_validate(data, accuracy_score)


def measure_rare_class(datasets: dict[str, Dataset]) -> Iterator[Row]:
    """The second largest class is cut to a twentieth, in the training and the test folds."""
    yield "Macro-F1 with a rare class", "spamnb, balanced", "LinearSVC, balanced", "ComplementNB"
    for name, data in datasets.items():
        classes, counts = np.unique(data.labels, return_counts=True)
        rare_rows = np.flatnonzero(data.labels == classes[np.argsort(counts, stable=True)[-2]])
        dropped_rows = np.random.default_rng(0).permutation(rare_rows)[len(rare_rows) // 20 :]
        subset = Dataset(*(np.delete(column, dropped_rows) for column in data))
        yield name, *cross_validate(subset, partial(f1_score, average="macro"), "balanced")


def measure_self_training(datasets: dict[str, Dataset]) -> Iterator[Row]:
    """In each fold, 100 training texts keep their labels and the rest are unlabelled."""
    yield "Accuracy from 100 labels", "spamnb, self-trained", "spamnb", "LinearSVC"
    data, scores = datasets[THUCNEWS], list[list[float]]()
    for train, test in FOLDS.split(data.texts, data.labels):
        labelled, unlabelled = train_test_split(train, train_size=100, random_state=len(scores))
        model = TextClassifier().fit(
            data.texts[labelled], data.labels[labelled], unlabelled=data.texts[unlabelled]
        )
        predictions = model.predict(data.texts[test]), *predict_fold(data, labelled, test, None)[:2]
        scores.append([accuracy_score(data.labels[test], predicted) for predicted in predictions])
    yield THUCNEWS, *(f"{score:.2%}" for score in np.mean(scores, axis=0))


def measure_file_size(datasets: dict[str, Dataset]) -> Iterator[Row]:
    yield "Size", "Texts (MB)", "Topic model (MB)", "Ratio"
    for name, (texts, _, labels) in datasets.items():
        rows = encode_rows(texts, labels)
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "topics.model")
            with closing(TopicModel(path)) as model:
                model.partial_fit(rows, labels)
            text_bytes, model_bytes = sum(map(len, rows)), path.stat().st_size
        sizes = f"{text_bytes / 1e6:.2f}", f"{model_bytes / 1e6:.1f}"
        yield name, *sizes, f"{model_bytes / text_bytes:.1f}x"


def measure_cpu_seconds(action: Callable[[], object]) -> float:
    """Return the minimum over several runs."""
    durations = []
    for _ in range(7):
        start = time.process_time()
        action()
        durations.append(time.process_time() - start)
    return min(durations)


def time_matrix_tasks(estimator_class: Any, X: Any, y: Any) -> dict[str, float]:
    model, single_rows = estimator_class().fit(X, y), [X[[row]] for row in range(20)]

    def learn_online() -> None:
        for row, label in zip(single_rows, y, strict=False):
            model.partial_fit(row, [label]).predict(row)

    return {
        "fit": measure_cpu_seconds(partial(model.fit, X, y)),
        "predict": measure_cpu_seconds(partial(model.predict, X)),
        "learn one, predict one": measure_cpu_seconds(learn_online) / len(single_rows),
    }


def measure_matrix_speed(_: object) -> Iterator[Row]:
    yield "CPU time", "spamnb", "scikit-learn", "Speed-up"
    rng = np.random.default_rng(0)
    X = sparse.random(20_000, FEATURE_COUNT, 100 / FEATURE_COUNT, "csr", random_state=rng)
    X.data = np.ceil(3 * X.data)
    for estimator_class in MultinomialNB, ComplementNB:
        name = estimator_class.__name__
        for class_count in 2, 20:
            y = rng.integers(class_count, size=X.shape[0])
            peer_seconds = time_matrix_tasks(getattr(naive_bayes, name), X, y)
            for task, seconds in time_matrix_tasks(estimator_class, X, y).items():
                times = f"{seconds * 1000:.2f} ms", f"{peer_seconds[task] * 1000:.2f} ms"
                speed_up = f"{peer_seconds[task] / seconds:.1f}x"
                yield f"{name}, {class_count} classes, {task}", *times, speed_up


TABLES = frozendict(
    accuracy=measure_accuracy,
    rare=measure_rare_class,
    unlabelled=measure_self_training,
    size=measure_file_size,
    matrices=measure_matrix_speed,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the directory that contains texts/")
    parser.add_argument("--only", nargs="+", choices=list(TABLES), default=list(TABLES))
    options = parser.parse_args()
    if not (directory := options.corpora / "texts").is_dir():
        parser.error(f"there is no directory {directory}")
    datasets = load_datasets(directory)
    for table in options.only:
        for index, row in enumerate(TABLES[table](datasets)):
            print("|", " | ".join(row), "|\n|---|--:|--:|--:|" if index == 0 else "|", flush=True)
        print()


if __name__ == "__main__":
    main()
