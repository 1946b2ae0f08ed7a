import json

import pytest


@pytest.fixture
def train(run_command):
    """Run `train`, and return its non-zero counts."""

    def run(*arguments, **options):
        counts = json.loads(run_command("train", *arguments, "--json", **options).out)
        return {name: count for name, count in counts.items() if count}

    return run


@pytest.fixture
def count_messages(run_command):
    """Return a model's non-zero message counts, by label."""

    def run(*arguments):
        counts = json.loads(run_command("info", *arguments, "--json").out)["messages"]
        return {label: count for label, count in counts.items() if count}

    return run
