"""Kill trainers at random moments, and verify that nothing acknowledged is lost or half-learned."""

import argparse
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from spamnb import SpamFilter
from spamnb.training.administration import check_model

LABELS = ("ham", "spam")
SET_MESSAGE_COUNT = 2000
MAX_LEARNER_SECONDS = 0.3


def make_message(number: int) -> bytes:
    words = random.Random(number).choices(range(20_000), k=60)
    return f"Subject: {number}\n\n{' '.join(f'w{word}' for word in words)}\n".encode()


def get_label(number: int) -> str:
    return LABELS[number % 2]


def learn_until_killed(model_path: Path, first_number: int) -> None:
    """Print each message's number once `learn` has returned."""
    with SpamFilter(model_path) as spam_filter:
        for number in itertools.count(first_number):
            spam_filter.learn(make_message(number), get_label(number))
            print(number, flush=True)


def verify_messages(model_path: Path, acknowledged_numbers: Iterable[int]) -> None:
    check_model(model_path)
    with SpamFilter(model_path) as spam_filter:
        for number in acknowledged_numbers:
            if spam_filter.label_of(make_message(number)) != get_label(number):
                raise SystemExit(f"Message {number} was acknowledged, but is not in the model.")


def kill_learner(model_path: Path, first_number: int, delay_seconds: float) -> list[int]:
    """Kill a loop of `learn` calls, and return the numbers of the messages that it acknowledged."""
    command = [sys.executable, __file__, "--learner", str(model_path), str(first_number)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as learner:
        assert learner.stdout
        output = learner.stdout.readline()
        time.sleep(delay_seconds)
        learner.kill()
        return list(map(int, (output + learner.stdout.read()).split()))


def run_trainer(set_directory: Path, model_path: Path, timeout_seconds: float | None) -> bool:
    """Run `train`, and again if `timeout_seconds` killed it. Return whether it was killed."""
    arguments = ["train", str(set_directory), "--model", str(model_path), "--json"]
    try:
        process = subprocess.run(
            [sys.executable, "-m", "spamnb", *arguments],
            capture_output=True,
            timeout=timeout_seconds,
            check=True,
        )
    except subprocess.TimeoutExpired:
        if model_path.exists():
            check_model(model_path)
        run_trainer(set_directory, model_path, None)
        return True
    counts = json.loads(process.stdout)
    if counts["learned"] + counts["unchanged"] != SET_MESSAGE_COUNT:
        raise SystemExit(f"train did not learn all {SET_MESSAGE_COUNT} messages: {counts}")
    return False


def write_labelled_set(directory: Path) -> None:
    for number in range(SET_MESSAGE_COUNT):
        (directory / get_label(number)).mkdir(parents=True, exist_ok=True)
        (directory / get_label(number) / f"{number}.eml").write_bytes(make_message(number))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--learner", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.learner:
        learn_until_killed(Path(options.learner[0]), int(options.learner[1]))
    rng, kill_count = random.Random(0), 0
    acknowledged_numbers: list[int] = []
    with tempfile.TemporaryDirectory() as directory:
        set_directory = Path(directory, "mail")
        write_labelled_set(set_directory)
        start_time = time.monotonic()
        run_trainer(set_directory, Path(directory, "uninterrupted.model"), None)
        training_seconds = time.monotonic() - start_time
        while kill_count < options.kills:
            if kill_count % 2:
                model_path = Path(directory, "train.model")
                timeout_seconds = rng.uniform(0, training_seconds)
                kill_count += run_trainer(set_directory, model_path, timeout_seconds)
                verify_messages(model_path, range(SET_MESSAGE_COUNT))
                model_path.unlink()
            else:
                model_path = Path(directory, "learn.model")
                delay_seconds = rng.uniform(0, MAX_LEARNER_SECONDS)
                acknowledged_numbers += kill_learner(model_path, kill_count * 1000, delay_seconds)
                verify_messages(model_path, acknowledged_numbers)
                kill_count += 1
    print(
        f"{kill_count} kills, nothing lost;"
        f" {len(acknowledged_numbers)} single messages were acknowledged."
    )


if __name__ == "__main__":
    main()
