"""The ways that people really train. Each scenario trains a filter and returns the mail to test."""

import random
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filters import Bogofilter, Spamnb
from mail_corpora import STREAMS, Mail, read_folder, read_stream

from spamnb.mail.message import read_message

type TrainableFilter = Spamnb | Bogofilter

_ENGLISH_STREAMS = tuple(stream for stream in STREAMS if stream != "ccert")
_CONTENT_HEADER = re.compile(rb"(?im)^content-.*\n(?:[ \t].*\n)*")


class Split(NamedTuple):
    """The first 60% of a stream and the rest, in order of arrival unless `is_shuffled`."""

    training: list[Mail]
    test: list[Mail]
    corpora: Path
    is_shuffled: bool

    @classmethod
    def from_stream(cls, corpora: Path, stream: str, is_shuffled: bool) -> Split:
        mails = read_stream(corpora, stream)
        if is_shuffled:
            random.Random(0).shuffle(mails)
        training_count = len(mails) * 6 // 10
        return cls(mails[:training_count], mails[training_count:], corpora, is_shuffled)


class Scenario(NamedTuple):
    run: Callable[[TrainableFilter, Split], list[Mail]]
    streams: tuple[str, ...] = STREAMS


def select_label(mails: list[Mail], label: str) -> list[Mail]:
    return [mail for mail in mails if mail.label == label]


def train_once(spam_filter: TrainableFilter, split: Split) -> list[Mail]:
    spam_filter.learn_folder(split.training)
    return split.test


def train_two_languages(run_count: int, spam_filter: TrainableFilter, split: Split) -> list[Mail]:
    """The worst order: each language has only one label while the other language is learned."""
    chinese = Split.from_stream(split.corpora, "ccert", split.is_shuffled)
    folders = [
        select_label(source.training, label)
        for source, label in ((chinese, "ham"), (split, "spam"), (split, "ham"), (chinese, "spam"))
    ]
    for folder in folders if run_count > 1 else [[mail for f in folders for mail in f]]:
        spam_filter.learn_folder(folder)
    return chinese.test + split.test


def train_with_spam_in_inbox(spam_filter: TrainableFilter, split: Split) -> list[Mail]:
    ham, spam = (select_label(split.training, label) for label in ("ham", "spam"))
    random.Random(0).shuffle(spam)
    noise_count = round(len(ham) * 0.06 / 0.94)
    noise = [mail._replace(label="ham") for mail in spam[:noise_count]]
    spam_filter.learn_folder(ham + noise + spam[noise_count:])
    return split.test


def drop_older_ham(should_forget: bool, spam_filter: TrainableFilter, split: Split) -> list[Mail]:
    ham, spam = (select_label(split.training, label) for label in ("ham", "spam"))
    older_ham, newer_ham = ham[: len(ham) // 2], ham[len(ham) // 2 :]
    spam_filter.learn_folder(older_ham * should_forget + newer_ham + spam)
    if should_forget:
        spam_filter.forget_folder(older_ham)
    return split.test


def train_then_only_spam(is_prefix: bool, spam_filter: TrainableFilter, split: Split) -> list[Mail]:
    ham, spam = (select_label(split.training, label) for label in ("ham", "spam"))
    start = split.training[:1500] if is_prefix else ham[:300] + spam[:100]
    spam_filter.learn_folder(start)
    for mail in spam[len(select_label(start, "spam")) :]:
        spam_filter.learn_correction(mail)
    return split.test


def train_on_list_mail(spam_filter: TrainableFilter, split: Split) -> list[Mail]:
    spam_filter.learn_folder(split.training)
    shop_mail = select_label(read_stream(split.corpora, "household"), "ham")
    notices = read_folder(split.corpora / "modern/ham/shipping-notices", "ham")
    return shop_mail + notices + select_label(split.test, "spam")


def train_with_wrong_corrections(spam_filter: TrainableFilter, split: Split) -> list[Mail]:
    spam_filter.learn_folder(split.training)
    mislabelled = random.Random(0).sample(select_label(split.test, "spam"), 5)
    for mail in mislabelled:
        spam_filter.learn_correction(mail._replace(label="ham"))
    return [mail for mail in split.test if mail not in mislabelled]


def train_on_subset(
    ham_count: int, spam_count: int, spam_filter: TrainableFilter, split: Split
) -> list[Mail]:
    ham, spam = (select_label(split.training, label) for label in ("ham", "spam"))
    spam_filter.learn_folder(ham[-ham_count:] + spam[-spam_count:])
    return split.test


def train_then_pad_spam(spam_filter: TrainableFilter, split: Split) -> list[Mail]:
    spam_filter.learn_folder(split.training)
    return list(_pad_spam(split))


def _pad_spam(split: Split) -> Iterator[Mail]:
    """Put one newsgroup post in front of each spam, as another MIME part."""
    posts = read_folder(split.corpora / "20news-bydate/20news-bydate-train/rec.autos", "ham")
    for index, (raw, label) in enumerate(split.test):
        if label == "spam":
            head, _, body = raw.replace(b"\r\n", b"\n").partition(b"\n\n")
            padding = read_message(posts[index % len(posts)].raw).text.encode(errors="replace")
            parts = [
                _CONTENT_HEADER.sub(b"", head + b"\n")
                + b"Content-Type: multipart/mixed; boundary=_\n",
                b"Content-Type: text/plain; charset=utf-8\n\n" + padding,
                b"".join(_CONTENT_HEADER.findall(head + b"\n")) + b"\n" + body,
            ]
            raw = b"\n--_\n".join(parts) + b"\n--_--\n"
        yield Mail(raw, label)


SCENARIOS = {
    "Both labels in one run": Scenario(train_once),
    "Two languages, one run": Scenario(partial(train_two_languages, 1), _ENGLISH_STREAMS),
    "Two languages, four runs": Scenario(partial(train_two_languages, 4), _ENGLISH_STREAMS),
    "6% of the Inbox is spam": Scenario(train_with_spam_in_inbox),
    "Older half of the ham forgotten": Scenario(partial(drop_older_ham, True)),
    "Older half of the ham never learned": Scenario(partial(drop_older_ham, False)),
    "Only spam after 1,500 mails": Scenario(partial(train_then_only_spam, True), STREAMS[:1]),
    "Only spam after 300 ham and 100 spam": Scenario(partial(train_then_only_spam, False)),
    "List mail, then shops and notices": Scenario(train_on_list_mail, ("linux-nvdimm",)),
    "Five spams taught as ham": Scenario(train_with_wrong_corrections),
    "100 of each label": Scenario(partial(train_on_subset, 100, 100)),
    "20 ham, up to 2,000 spam": Scenario(partial(train_on_subset, 20, 2000)),
    "Spam padded with innocent text": Scenario(train_then_pad_spam),
}
