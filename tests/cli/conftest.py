import json
import shutil

import pytest

from spamnb import SpamFilter
from spamnb.topics.model import TopicModel
from tests.mails import make_labelled_messages


@pytest.fixture(scope="session")
def spam_model(tmp_path_factory):
    """A trained model, which tests must not change."""
    path = tmp_path_factory.mktemp("models") / "spam.model"
    with SpamFilter(path, starter=False) as spam_filter:
        spam_filter.partial_fit(*make_labelled_messages(150, start=10_000))
    return path


@pytest.fixture
def writable_spam_model(spam_model, tmp_path):
    return shutil.copy(spam_model, tmp_path / "copy.model")


@pytest.fixture(scope="session")
def topic_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "topics.model"
    texts = {
        "billing": ["refund my invoice", "card charged twice", "invoice is wrong", "refund card"],
        "tech": ["app crashes on login", "error on start", "app error", "crashes at start"],
        "travel": ["book a flight", "hotel in Rome", "flight to Rome", "book the hotel"],
    }
    pairs = [(text.encode(), label) for label in texts for text in texts[label]]
    with TopicModel(path) as model:
        model.partial_fit(*zip(*pairs, strict=True))
    return path


@pytest.fixture
def run_json(run_command):
    """Run a command with --json, and return its objects."""

    def run(*arguments, **options):
        output = run_command(*arguments, "--json", **options)
        return [json.loads(line) for line in output.out.splitlines()]

    return run
