"""Generate messages, and run server processes on loopback."""

import random
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from spamnb import SpamFilter

SPAMNB = str(Path(sys.executable).with_name("spamnb"))
WORDS = {
    "ham": "meeting agenda minutes budget review lunch project draft schedule thanks report team",
    "spam": "winner prize casino pills bonus jackpot cheap lottery claim viagra offer millions",
}


def make_message(label, number, extra_headers=b""):
    """Return a small message that depends only on `label` and `number`."""
    vocabulary = WORDS[label].split()
    # The spam threshold follows the lowest scores in training, so these keep other spam above it.
    if label == "spam" and number < 100 and number % 4 == 0:
        vocabulary += WORDS["ham"].split()[:8]
    words = random.Random(f"{label}{number}").choices(vocabulary, k=60)
    return (
        extra_headers
        + (
            f"From: {words[0]}@example.test\nTo: bob@example.test\nSubject: {' '.join(words[:3])}\n"
            f"Message-ID: <{number}.{words[1]}@example.test>\n\n{' '.join(words)}\n"
        ).encode()
    )


def make_newsletter(number):
    """Return a message that has the vocabulary of ham, and a topic that no model has seen."""
    topic = b"\nGarden club: tulip bulbs, compost, pruning roses, greenhouse seedlings.\n"
    return make_message("ham", 1000 + number).replace(b"Subject:", b"Subject: Garden club") + topic


def train_model(location, first_number=0):
    labels = ["ham", "spam"] * 40
    messages = [
        make_message(label, first_number + index // 2) for index, label in enumerate(labels)
    ]
    with SpamFilter(location, starter=False) as spam_filter:
        spam_filter.partial_fit(messages, labels)
    return location


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not become true within the timeout"
        time.sleep(0.05)
    return result


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_process(command, log_path, **options):
    """Run `command` with its output in the file `log_path`, and stop it at the end."""
    with log_path.open("w") as log_file:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            **options,
        )
    process.read_log = lambda: log_path.read_text(errors="replace")
    try:
        yield process
    finally:
        # Dovecot's sessions would continue for 30 timeout after it exits.
        children = psutil.Process(process.pid).children(True) if process.poll() is None else []
        process.terminate()
        try:
            process.wait(60)
        finally:
            for member in (process, *children):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            print(process.read_log()[-3000:])
    assert "Traceback" not in process.read_log()


def wait_for_log(process, pattern):
    wait_until(lambda: re.search(pattern, process.read_log()) or process.poll() is not None)
    match = re.search(pattern, process.read_log())
    assert match, process.read_log()
    return match


@contextmanager
def run_daemon(directory, *options, listen="127.0.0.1:0", prefix=()):
    with run_process(
        [*prefix, SPAMNB, "serve", "--listen", listen, *options], directory / "serve.log"
    ) as process:
        port = wait_for_log(process, r"listening on \S*?(\d*)\n")[1]
        process.port = int(port or 0)
        yield process
