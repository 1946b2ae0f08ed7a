"""Synthetic mail: ham and spam have separate vocabularies and some common words."""

import random

_WORDS = {
    "ham": "meeting agenda draft budget review lunch minutes report garden schedule 会议 项目 报告",
    "spam": "winner prize casino pills cheap loan bonus jackpot offer claim 发票 优惠 中奖",
}
_COMMON = "the a of and to for you your today please with this"


def make_message(label, number, length=30):
    rng = random.Random(f"{label}{number}")
    rare_words = [f"{label}{rng.randrange(5000)}" for _ in range(3)]
    words = rng.choices(f"{_WORDS[label]} {_COMMON}".split(), k=length) + rare_words
    return (
        f"From: sender{number % 7}@example.com\nSubject: {' '.join(words[:3])}\n"
        f"Message-ID: <{label}{number}@example.com>\n\n{' '.join(words)}\n"
    ).encode()


def make_labelled_messages(count, start=0):
    """`count` of each label, as messages and labels."""
    pairs = [(make_message(x, n), x) for n in range(start, start + count) for x in ("ham", "spam")]
    return [raw for raw, _ in pairs], [label for _, label in pairs]


def write_messages(directory, label, numbers):
    directory.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (directory / f"{label}{number}.eml").write_bytes(make_message(label, number))
    return directory


def make_mbox(raws):
    return b"".join(b"From a@example.com Mon Jan  4 10:00:00 2021\n" + raw + b"\n" for raw in raws)
