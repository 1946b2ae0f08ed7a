"""MixedNB beside scikit-learn's models: five-fold accuracy, calibration error and CPU time.

Usage: python scripts/benchmark_tables.py CORPORA [accuracy] [reviews] [batches] [speed]
"""

import argparse
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import rjieba
from sklearn import datasets
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from spamnb import MixedNB, TextClassifier

type Dataset = tuple[pd.DataFrame, Any]

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
CALIBRATION_BIN_COUNT = 10


class ScikitLearnNB:
    """GaussianNB and CategoricalNB, each on its own columns, under one prior."""

    def fit(self, frame: pd.DataFrame, labels: Any) -> Self:
        numeric_names = list(frame.select_dtypes("number"))
        categorical_names = [name for name in frame if name not in numeric_names]
        encoder = OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1
        )
        shift = FunctionTransformer(lambda codes: codes + 1)  # CategoricalNB refuses -1
        self.log_prior = np.log(np.bincount(labels) / len(labels))
        self.parts = [
            (names, transformer, model.fit(transformer.fit_transform(frame[names]), labels))
            for names, transformer, model in (
                (numeric_names, SimpleImputer(), GaussianNB()),
                (categorical_names, make_pipeline(encoder, shift), CategoricalNB()),
            )
        ]
        return self

    def predict(self, frame: pd.DataFrame) -> Any:
        joint = self.log_prior + sum(
            model.predict_joint_log_proba(transformer.transform(frame[names])) - self.log_prior
            for names, transformer, model in self.parts
        )
        return joint.argmax(axis=1)


def create_logistic_regression() -> Any:
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=1000))


def split_target(frame: pd.DataFrame, target: str | int) -> Dataset:
    """Return the features, with strings as categories, and the class indices."""
    features = frame.drop(columns=target).rename(columns=str)
    types = dict.fromkeys(features.select_dtypes(exclude="number"), "category")
    return features.astype(types), pd.factorize(frame[target], sort=True)[0]


def read_tables(corpora: Path) -> dict[str, Dataset]:
    def read_csv(name: str, **options: Any) -> pd.DataFrame:
        return pd.read_csv(
            corpora / "tables" / name, skipinitialspace=True, na_values="?", **options
        )

    adult = split_target(read_csv("adult/adult.data", header=None), 14)
    titanic = read_csv("titanic/train.csv").drop(columns=["PassengerId", "Name", "Ticket", "Cabin"])
    return {
        "Adult": adult,
        "Adult, categories only": (adult[0].select_dtypes("category"), adult[1]),
        "Spambase": split_target(read_csv("spambase/spambase.data", header=None), 57),
        "Digits": split_target(datasets.load_digits(as_frame=True).frame, "target"),
        "Titanic": split_target(titanic, "Survived"),
        "Breast cancer": split_target(datasets.load_breast_cancer(as_frame=True).frame, "target"),
        "House votes": split_target(read_csv("house-votes-84/house-votes-84.data"), "Class"),
        "Penguins": split_target(read_csv("penguins/penguins.csv"), "species"),
        "Iris": split_target(datasets.load_iris(as_frame=True).frame, "target"),
    }


def cross_validate_model(model: Any, features: Any, labels: Any) -> str:
    """Return the accuracy and the expected calibration error of the predicted label."""
    probabilities = cross_val_predict(model, features, labels, cv=FOLDS, method="predict_proba")
    confidences, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = np.minimum(confidences * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    error = np.abs(np.bincount(bins, confidences - is_correct)).sum() / len(labels)
    return f"{is_correct.mean():.1%}, {error:.3f}"


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Return the minimum of three runs."""
    durations = []
    for _ in range(3):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return min(durations)


def print_header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}")


def print_row(name: str, cells: Iterable[str]) -> None:
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def benchmark_accuracy(corpora: Path) -> None:
    boosting = HistGradientBoostingClassifier(random_state=0)
    models = MixedNB(), MixedNB(weights=None), create_logistic_regression(), boosting
    print_header(
        "Table (rows)", "MixedNB", "`weights=None`", "Logistic regression", "Gradient boosting"
    )
    for name, (frame, labels) in read_tables(corpora).items():
        print_row(
            f"{name} ({len(labels):,})",
            [cross_validate_model(model, frame, labels) for model in models],
        )


def benchmark_reviews(corpora: Path) -> None:
    """The reviews are real. The number is synthetic: normal noise, shifted by the label."""
    reviews = pd.read_csv(corpora / "texts/zh-sentiment/waimai_10k.csv")
    labels, noise = reviews.label.to_numpy(), np.random.default_rng(0).normal(size=len(reviews))
    vectorizer = TfidfVectorizer(
        tokenizer=rjieba.cut, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True
    )
    columns = make_column_transformer((vectorizer, "review"), (StandardScaler(), ["number"]))
    regression = make_pipeline(columns, LogisticRegression(alpha=0.1, max_iter=1000))
    text_alone = cross_validate_model(TextClassifier(), reviews.review, labels)
    print_header(
        "Shift of the number", "Number alone", "Text alone", "Both", "Both, logistic regression"
    )
    for shift in (1.0, 1.5):
        frame = reviews[["review"]].assign(number=noise + shift * labels)
        number_alone = cross_validate_model(MixedNB(), frame[["number"]], labels)
        both = [cross_validate_model(model, frame, labels) for model in (MixedNB(), regression)]
        print_row(f"{shift} standard deviations", [number_alone, text_alone, *both])


def benchmark_batches(corpora: Path) -> None:
    """Learn one training fold in 20 sorted batches, and test on the remaining fold."""
    tables = read_tables(corpora)
    print_header("Accuracy on one fold", "`fit`", "Sorted by label", "Sorted by a numeric column")
    for name, sort_column in (("Adult", "10"), ("Spambase", "51"), ("Digits", "pixel_4_4")):
        frame, labels = tables[name]
        train, test = next(FOLDS.split(frame, labels))
        models = [MixedNB().fit(frame.iloc[train], labels[train])]
        for keys in (labels, frame[sort_column].to_numpy()):
            models.append(MixedNB())
            for rows in np.array_split(train[np.argsort(keys[train], stable=True)], 20):
                models[-1].partial_fit(frame.iloc[rows], labels[rows])
        print_row(name, [f"{model.score(frame.iloc[test], labels[test]):.1%}" for model in models])


def benchmark_speed(corpora: Path) -> None:
    frame, labels = read_tables(corpora)["Adult"]
    boosting = HistGradientBoostingClassifier(random_state=0)
    models = MixedNB(), MixedNB(weights=None), create_logistic_regression(), boosting
    print_header(
        "CPU time", "MixedNB", "`weights=None`", "Logistic regression", "Gradient boosting"
    )
    durations = [measure_cpu_seconds(partial(clone(model).fit, frame, labels)) for model in models]
    print_row("Fit Adult", [f"{seconds:.3f} s" for seconds in durations])

    def fit_and_predict(model: Any, features: pd.DataFrame, rows: Any) -> None:
        model.fit(features, labels[rows]).predict(features)

    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))
    print_header(
        "CPU time to fit and predict", "MixedNB", "`weights=None`", "scikit-learn's naive Bayes"
    )
    for row_count in (1000, 100_000, 1_000_000):
        rows = np.random.default_rng(0).integers(len(labels), size=row_count)
        durations = [
            measure_cpu_seconds(partial(fit_and_predict, model, frame.iloc[rows], rows))
            for model in (*models[:2], ScikitLearnNB())
        ]
        print_row(
            f"{row_count:,} rows drawn from Adult", [f"{seconds:.3f} s" for seconds in durations]
        )


BENCHMARKS = {
    "accuracy": benchmark_accuracy,
    "reviews": benchmark_reviews,
    "batches": benchmark_batches,
    "speed": benchmark_speed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the directory that contains tables/ and texts/")
    parser.add_argument("benchmarks", nargs="*", choices=BENCHMARKS, help="the default is all")
    arguments = parser.parse_args()
    for name in arguments.benchmarks or BENCHMARKS:
        BENCHMARKS[name](arguments.corpora)


if __name__ == "__main__":
    main()
