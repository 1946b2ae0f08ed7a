"""Check models, and use them from other processes."""

import ast
import random
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from spamnb import SpamFilter
from spamnb.training.administration import check_model
from spamnb.training.models import open_model
from tests.mails import make_labelled_messages, make_message

ROOT = Path(__file__).parents[2]
PROBE = make_message("spam", 999)
INITIAL_COUNTS = {"ham": 30, "spam": 30}

_PRELUDE = """
import os, sys
from spamnb import SpamFilter, SpamnbError
from tests.mails import make_message
location = sys.argv[1]
"""
_EVALUATION_LOOP = """
model = SpamFilter(location)
print(flush=True)
for line in sys.stdin:
    print(repr(eval(line)), flush=True)
model.close()
"""


def create_trained_model(location, count=30, start=0, **settings):
    with SpamFilter(location, starter=False, **settings) as spam_filter:
        spam_filter.partial_fit(*make_labelled_messages(count, start))
    return location


def make_noise(count, word_count=200):
    """Return messages of random words, which the model must weight because it cannot predict."""
    rng = random.Random(count)
    return [
        " ".join(f"w{number}" for number in rng.choices(range(3000), k=word_count)).encode()
        for _ in range(count)
    ]


def verify_and_count(location, user=None):
    """Return the message counts of a model that passes `model check`."""
    check_model(location)
    with open_model(location, user) as model:
        return model.messages


def compute_scores(model):
    return [verdict.score for verdict in model.classify_many(make_labelled_messages(5, 500)[0])]


def run_script(script, location):
    """Run `script` in a new interpreter, and return its output."""
    command = [sys.executable, "-c", _PRELUDE + script, str(location)]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


@contextmanager
def open_in_subprocess(location, command_prefix=()):
    """Yield a function that evaluates an expression in a process where `model` stays open."""
    command = [*command_prefix, sys.executable, "-c", _PRELUDE + _EVALUATION_LOOP, str(location)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as process:

        def evaluate(expression):
            print(expression, file=process.stdin, flush=True)
            return ast.literal_eval(process.stdout.readline())

        process.stdout.readline()
        evaluate.process = process
        yield evaluate
