import json
import math
from pathlib import Path

import pytest

from spamnb import SpamFilter
from spamnb.mail.sources import read_source

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests/cases/mail"


def read_messages(path):
    return [raw for _, raw in read_source(str(path), pytest.fail)]


@pytest.mark.parametrize(
    ("name", "case"), json.loads((CASES / "expected.json").read_bytes()).items()
)
def test_explain_lists_the_visible_words(name, case):
    with SpamFilter() as starter:
        verdict, words, _ = starter.explain(*read_messages(CASES / name))
    assert verdict.subject == case["subject"]
    assert set(case["words"]) <= set(words)
    assert not set(case.get("not_visible", ())) & set(words)


@pytest.mark.parametrize("name", ["mail", "modern"])
def test_classify_gives_every_message_a_verdict(corpus, name):
    raws = read_messages(corpus(name))
    with SpamFilter() as starter:
        verdicts = starter.classify_many(raws)
    assert len(verdicts) == len(raws) > 2000
    assert all(math.isfinite(verdict.score) for verdict in verdicts)
