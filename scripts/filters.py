"""spamnb and its peers behind one interface, each starting from an empty model."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from mail_corpora import Mail
lazy from sklearn.feature_extraction.text import HashingVectorizer
lazy from sklearn.linear_model import SGDClassifier

from spamnb.mail.digest import compute_message_digest
from spamnb.mail.message import read_message
from spamnb.spam.filter import SpamFilter
from spamnb.tokenization.words import tokenize_texts


class Prediction(NamedTuple):
    score: float
    label: str


class Filter(Protocol):
    def learn_folder(self, mails: Sequence[Mail]) -> None: ...
    def learn_correction(self, mail: Mail) -> None: ...
    def classify_many(self, mails: Sequence[Mail]) -> list[Prediction]: ...


class Spamnb:
    def __init__(self, textbook: bool = False, starter: bool = True) -> None:
        self.model = SpamFilter(":memory:", starter=starter, textbook=textbook)

    def learn_folder(self, mails: Sequence[Mail]) -> None:
        # Of two copies of a message with different labels, the last is kept.
        unique = {compute_message_digest(mail.raw): mail for mail in mails}.values()
        self.model.partial_fit([mail.raw for mail in unique], [mail.label for mail in unique])

    def learn_correction(self, mail: Mail) -> None:
        self.model.learn(mail.raw, mail.label)

    def forget_folder(self, mails: Sequence[Mail]) -> None:
        self.model.forget_digests([compute_message_digest(mail.raw) for mail in mails])

    def classify_many(self, mails: Sequence[Mail]) -> list[Prediction]:
        verdicts = self.model.classify_many(mail.raw for mail in mails)
        return [Prediction(verdict.score, verdict.label) for verdict in verdicts]


class Bogofilter:
    """Debian's bogofilter, with its default settings."""

    def __init__(self) -> None:
        if not shutil.which("bogofilter"):
            raise SystemExit("This needs bogofilter: apt-get install bogofilter")
        memory = Path("/dev/shm")
        self._directory = tempfile.TemporaryDirectory(dir=memory if memory.is_dir() else None)
        self._is_empty = True

    def learn_folder(self, mails: Sequence[Mail]) -> None:
        self._update_counts(mails, ham="-n", spam="-s")

    def learn_correction(self, mail: Mail) -> None:
        self.learn_folder([mail])

    def forget_folder(self, mails: Sequence[Mail]) -> None:
        self._update_counts(mails, ham="-N", spam="-S")

    def classify_many(self, mails: Sequence[Mail]) -> list[Prediction]:
        if self._is_empty:  # It refuses to run without a word list.
            return [Prediction(0.52, "unsure")] * len(mails)
        lines = self._run_bogofilter("-TT", mails).splitlines()
        return [
            Prediction(score, "spam" if score >= 0.99 else "ham" if score <= 0.45 else "unsure")
            for score in (float(line.split()[-1]) for line in lines)
        ]

    def _update_counts(self, mails: Sequence[Mail], **options_by_label: str) -> None:
        for label, option in options_by_label.items():
            if selected := [mail for mail in mails if mail.label == label]:
                self._run_bogofilter(option, selected)
                self._is_empty = False

    def _run_bogofilter(self, option: str, mails: Sequence[Mail]) -> str:
        paths = [Path(self._directory.name, f"{index}.eml") for index in range(len(mails))]
        for path, mail in zip(paths, mails, strict=True):
            path.write_bytes(mail.raw)
        command = ["bogofilter", "-C", "-e", "-d", self._directory.name, option, "-b"]
        names = "".join(f"{path}\n" for path in paths)
        return subprocess.check_output(command, input=names, text=True)


class LinearFilter:
    """scikit-learn's SGD on hashed words and pairs of the subject and body."""

    def __init__(self) -> None:
        self._vectorizer = HashingVectorizer(
            tokenizer=str.split,
            token_pattern=None,
            ngram_range=(1, 2),
            n_features=2**18,
            binary=True,
        )
        self._model = SGDClassifier(loss="log_loss", alpha=1e-5, random_state=0)

    def learn_folder(self, mails: Sequence[Mail]) -> None:
        labels = [mail.label for mail in mails]
        self._model.partial_fit(self._extract_features(mails), labels, classes=["ham", "spam"])

    def learn_correction(self, mail: Mail) -> None:
        self.learn_folder([mail])

    def classify_many(self, mails: Sequence[Mail]) -> list[Prediction]:
        scores = np.zeros(len(mails))
        if hasattr(self._model, "coef_"):
            scores = self._model.decision_function(self._extract_features(mails))
        return [Prediction(score, "spam" if score > 0 else "ham") for score in scores]

    def _extract_features(self, mails: Sequence[Mail]) -> object:
        texts = [
            " ".join(tokenize_texts([f"{message.subject}\n{message.text}"]).decode_tokens())
            for message in (read_message(mail.raw) for mail in mails)
        ]
        return self._vectorizer.transform(texts)
