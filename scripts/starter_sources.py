"""The mail that the starter is fitted and measured on. corpora/README.md gives the terms."""

import json
import random
import re
import zlib
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from mail_corpora import read_folder, read_stream

from spamnb.mail.message import Message, read_message
from spamnb.senders.sender import identify_sender

MODEL_WRITTEN_DIRECTORY = Path(__file__).parent.parent / "corpora" / "starter"
FOLD_COUNT = 4
NO_FOLD = -1  # Always among the training data, and never measured.

# The names of the lists and of the phishing corpus's owner would give the label away.
_SOURCE_NAMES = """osst-users industrypack linux1394 v9fs nvdimm usrp-users blinux r-sig- jose
    monkey.org [removed]"""
# The addresses of these sources were obfuscated or removed before publication.
_SOURCES_WITHOUT_SENDERS = ("r-lists-mbox", "glitchyzorua")


class Group(NamedTuple):
    """A kind of mail, with its weight in each of the two models."""

    name: str
    label: str
    word_weight: float  # Of each message in the word model; 0 if it must not be trained on.
    sender_weight: float = 0  # Of the whole group in the sender model and the calibration.


HOUSEHOLD_HAM = Group("Household: shops and notices", "ham", 9, 250)
SHIPPING = Group("Shipping notices", "ham", 6, 50)
TEMPLATES = Group("Templates and account notices", "ham", 4, 100)
NEWSLETTERS = Group("Newsletters", "ham", 0.5, 30)
LIST_HAM = Group("List mail", "ham", 0.7, 200)
BOUNCES = Group("Bounces, reports and replies", "ham", 1, 40)
OLD_HAM = Group("SpamAssassin's ham (2002)", "ham", 0.3, 60)
CCERT_HAM = Group("Chinese ham (CCERT)", "ham", 0)
HOUSEHOLD_SPAM = Group("Household: spam", "spam", 3, 300)
PHISHING = Group("Phishing", "spam", 1, 250)
LIST_SPAM = Group("List spam", "spam", 1.5, 250)
PERSONAL_SPAM = Group("One Gmail account's spam", "spam", 1, 30)
OLD_SPAM = Group("SpamAssassin's spam (2002)", "spam", 0.3)
CCERT_SPAM = Group("Chinese spam (CCERT)", "spam", 0)
LATEST_SPAM = Group("Spam of 2026 (cw-l)", "spam", 0)
# Chinese ham is scarce and regular here, so it counts for more: doubt then favours ham.
_CHINESE_HAM = Group("Model-written and sampled Chinese ham", "ham", 6)

# Each source is held out whole. Sources of one group are spread over the folds.
_DIRECTORIES = (
    ("modern/ham/shipping-notices", SHIPPING, 0),
    ("modern/ham/r-lists-mbox", LIST_HAM, 1),
    ("modern/ham/list-usrp-users", LIST_HAM, 2),
    ("modern/ham/zh-mixed-usrp-users", LIST_HAM, 2),
    ("modern/ham/list-blinux", LIST_HAM, 3),
    ("modern/ham/dmarc-reports", BOUNCES, 1),
    ("modern/ham/talon-replies", BOUNCES, 1),
    ("modern/ham/deltachat", BOUNCES, 2),
    ("modern/ham/sisimai-bounces", BOUNCES, 3),
    ("recent/ham/newsletter-freecodecamp", NEWSLETTERS, 1),
    ("recent/ham/newsletter-optech-en", NEWSLETTERS, 2),
    ("recent/ham/newsletter-optech-zh", NEWSLETTERS, 2),
    ("recent/ham/notices-pypi", TEMPLATES, 0),
    ("recent/ham/notices-allauth", TEMPLATES, 1),
    ("recent/ham/tpl-colorlib", TEMPLATES, 1),
    ("recent/ham/tpl-emailoctopus", TEMPLATES, 1),
    ("recent/ham/tpl-mailpace", TEMPLATES, 2),
    ("recent/ham/tpl-nirajrajgor", TEMPLATES, 2),
    ("recent/ham/tpl-sendgrid", TEMPLATES, 2),
    ("recent/ham/tpl-sendwithus", TEMPLATES, 3),
    ("recent/spam/list-industrypack-devel", LIST_SPAM, 1),
    ("recent/spam/list-osst-users", LIST_SPAM, 2),
    ("recent/spam/list-linux1394-devel", LIST_SPAM, 3),
    ("recent/spam/list-v9fs-developer", LIST_SPAM, 3),
    ("modern/spam/glitchyzorua", PERSONAL_SPAM, 3),
    ("recent/spam/nazario", PHISHING, None),  # The only one of its kind: held out by period.
    ("recent/spam/cw-l-email-corpus", LATEST_SPAM, 1),
)


class Sample(NamedTuple):
    message: Message
    group: Group
    fold: int = NO_FOLD


def read_samples(corpora: Path) -> list[Sample]:
    rng = random.Random(0)
    return [
        *(sample for _, sample in read_household(corpora)),
        *_read_directories(corpora),
        *_read_streams(corpora, rng),
        *_read_texts(corpora, rng),
    ]


def read_household(corpora: Path) -> Iterator[tuple[bytes, Sample]]:
    """Yield the household's mail in order of arrival. A sender domain is in one fold only."""
    for raw, label in read_stream(corpora, "../recent/household"):
        message = read_message(raw)
        fold = zlib.crc32(get_sender_domain(message).encode()) % FOLD_COUNT
        yield raw, Sample(message, HOUSEHOLD_HAM if label == "ham" else HOUSEHOLD_SPAM, fold)


def get_sender_domain(message: Message) -> str:
    sender = identify_sender(message)
    return sender.author.domain.name if sender else ""


def mask_source_names(message: Message) -> Message | None:
    """Return `message` without the words that name its source, or None if it has none."""
    lowered = f"{message.subject} {message.text}".lower()
    names = [name for name in _SOURCE_NAMES.split() if name in lowered]
    if not names:
        return None
    word = re.compile(rf"(?<!\S)\S*?(?:{'|'.join(map(re.escape, names))})\S*", re.IGNORECASE)
    return message._replace(subject=word.sub("", message.subject), text=word.sub("", message.text))


def _read_directories(corpora: Path) -> Iterator[Sample]:
    for path, group, fold in _DIRECTORIES:
        messages = [read_message(raw) for raw, _ in read_folder(corpora / path, group.label)]
        for index, message in enumerate(messages):
            if path.endswith(_SOURCES_WITHOUT_SENDERS):
                message.headers.pop(b"from", None)
            period = index * FOLD_COUNT // len(messages)
            yield Sample(message, group, period if fold is None else fold)
    for page in sorted((corpora / "modern/html-templates").rglob("*.html")):
        yield Sample(read_message(b"Content-Type: text/html\n\n" + page.read_bytes()), TEMPLATES, 0)


def _read_streams(corpora: Path, rng: random.Random) -> Iterator[Sample]:
    # All of this list's ham is kernel work, of which a sample teaches as much.
    for raw, label in read_stream(corpora, "../recent/linux-nvdimm"):
        if label == "spam" or rng.random() < 0.2:
            yield Sample(read_message(raw), LIST_HAM if label == "ham" else LIST_SPAM, 0)
    mails = read_stream(corpora, "spamassassin")
    for index, (raw, label) in enumerate(mails):
        period = index * FOLD_COUNT // len(mails)
        yield Sample(read_message(raw), OLD_HAM if label == "ham" else OLD_SPAM, period)
    for raw, label in read_stream(corpora, "ccert"):
        yield Sample(read_message(raw), CCERT_HAM if label == "ham" else CCERT_SPAM, 0)
    for name in ("enron1", "enron2", "enron5"):
        for raw, label in rng.sample(read_stream(corpora, name), 1000):
            yield Sample(read_message(raw), Group("Enron-Spam", label, 0.3))


def _read_texts(corpora: Path, rng: random.Random) -> Iterator[Sample]:
    lines = (corpora / "texts/sms-spam/SMSSpamCollection").read_text().splitlines()
    for label, text in (line.split("\t", 1) for line in rng.sample(lines, 1600)):
        yield _create_text_sample(Group("SMS", label, 1), text)
    paths = sorted((corpora / "texts/zh-spam-sms-fbs").glob("*:*"))
    lines = [line for path in paths for line in path.read_text().splitlines()]
    for line in rng.sample(lines, 600):
        # These come segmented into words, with placeholders such as URL.
        yield _create_text_sample(Group("Chinese SMS", "spam", 1), re.sub("[A-Z ]+", "", line))
    entries = (files("jieba") / "dict.txt").read_text().splitlines()
    words, counts, _ = zip(*map(str.split, entries), strict=True)
    common_words = rng.choices(words, list(map(int, counts)), k=60_000)
    for start in range(0, len(common_words), 150):
        yield _create_text_sample(_CHINESE_HAM, " ".join(common_words[start : start + 150]))
    for path in sorted(MODEL_WRITTEN_DIRECTORY.glob("*.jsonl")):
        yield from _read_model_written(path)


def _read_model_written(path: Path) -> Iterable[Sample]:
    # Their links and addresses are invented, and say nothing about real ones.
    link_or_address = re.compile(r"https?://[!-~]+|[\w.+-]+@[!-~]+", re.ASCII)
    for mail in map(json.loads, path.read_text().splitlines()):
        is_chinese_ham = path.stem == "chinese-ham"
        group = _CHINESE_HAM if is_chinese_ham else Group("Model-written", mail["label"], 3)
        yield _create_text_sample(group, link_or_address.sub("", mail["body"]), mail["subject"])


def _create_text_sample(group: Group, text: str, subject: str = "") -> Sample:
    return Sample(Message({}, subject, text, [], [], False), group)
