"""Compare spamnb with scikit-learn on 20 Newsgroups, split by date.

Each model runs in a process of its own, and memory is that process's peak, texts included.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from sklearn import naive_bayes
from sklearn.datasets import _twenty_newsgroups as newsgroups
from sklearn.datasets import fetch_20newsgroups, load_files
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from spamnb import MultinomialNB, TextClassifier, TextVectorizer


def create_tfidf() -> Any:
    return TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)


# Every model has its default settings. spamnb's were chosen on training texts alone.
MODELS: dict[str, Callable[[], Any]] = {
    "spamnb, default": TextClassifier,
    "spamnb, textbook": lambda: make_pipeline(TextVectorizer(), MultinomialNB()),
    "scikit-learn, counts + MultinomialNB": lambda: make_pipeline(
        CountVectorizer(), naive_bayes.MultinomialNB()
    ),
    "scikit-learn, tf-idf pairs + ComplementNB": lambda: make_pipeline(
        create_tfidf(), naive_bayes.ComplementNB()
    ),
    "scikit-learn, tf-idf pairs + LinearSVC": lambda: make_pipeline(
        create_tfidf(), LinearSVC(random_state=0)
    ),
}


def load_split(data: Path | None, split: str, is_stripped: bool) -> tuple[list[str], Any]:
    if data is None:
        posts = fetch_20newsgroups(subset=split)
    else:
        posts = load_files(data / f"20news-bydate-{split}", encoding="latin-1")
    return [strip_post(text) for text in posts.data] if is_stripped else posts.data, posts.target


def strip_post(text: str) -> str:
    """Do what fetch_20newsgroups does with remove=("headers", "footers", "quotes")."""
    body = newsgroups.strip_newsgroup_footer(newsgroups.strip_newsgroup_header(text))
    return str(newsgroups.strip_newsgroup_quoting(body))


def measure_model(name: str, data: Path | None, is_stripped: bool) -> str:
    texts, labels = load_split(data, "train", is_stripped)
    test_texts, true_labels = load_split(data, "test", is_stripped)
    start_time = time.process_time()
    model = MODELS[name]().fit(texts, labels)
    fit_end_time = time.process_time()
    predicted = model.predict(test_texts)
    end_time = time.process_time()
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak_memory / (2**20 if sys.platform == "darwin" else 2**10)
    return (
        f"| {'stripped' if is_stripped else 'full'} | {name} "
        f"| {accuracy_score(true_labels, predicted):.2%} "
        f"| {f1_score(true_labels, predicted, average='macro'):.2%} "
        f"| {fit_end_time - start_time:.2f} | {end_time - fit_end_time:.2f} | {megabytes:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="the directory of 20news-bydate-train and -test, or its parent; default: download",
    )
    data = parser.parse_args().data
    if data and (data / "20news-bydate").is_dir():
        data /= "20news-bydate"
    if data and not all((data / f"20news-bydate-{split}").is_dir() for split in ("train", "test")):
        parser.error(f"{data} does not hold 20news-bydate-train and 20news-bydate-test")
    if data is None:
        try:
            fetch_20newsgroups()
        except OSError as error:
            parser.error(f"the download failed ({error}): give a copy with --data")
    print("| Text | Model | Accuracy | Macro-F1 | Fit (CPU s) | Predict (CPU s) | Peak (MB) |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for is_stripped in False, True:
            for name in MODELS:
                print(pool.submit(measure_model, name, data, is_stripped).result(), flush=True)


if __name__ == "__main__":
    main()
