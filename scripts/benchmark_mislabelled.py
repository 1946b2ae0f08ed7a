"""Put spam in an inbox, and count how much of it `spamnb mislabelled` lists first."""

import json
import random
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mail_corpora import STREAMS, create_parser, print_table, read_index

PLANTED_COUNT = 40
LISTED_COUNT = 60


def run_spamnb(*arguments: object) -> tuple[str, float]:
    """Return the command's output, and the CPU seconds of all its processes."""
    start = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "spamnb", *map(str, arguments)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    end = resource.getrusage(resource.RUSAGE_CHILDREN)
    return output, end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime


def measure_stream(corpora: Path, name: str, ham_count: int, spam_count: int) -> list[object]:
    """Messages are drawn at random, and duplicates and the corpus's own errors stay in."""
    entries = read_index(corpora, name)
    random.Random(name).shuffle(entries)
    ham, spam = ([path for path, label in entries if label == x] for x in ("ham", "spam"))
    folders = {
        "Inbox/ham": ham[:ham_count],
        "Inbox/spam": spam[:PLANTED_COUNT],
        "Junk/spam": spam[PLANTED_COUNT : PLANTED_COUNT + spam_count],
    }
    with tempfile.TemporaryDirectory() as directory:
        mail = Path(directory, "Mail")
        for prefix, paths in folders.items():
            (mail / prefix).parent.mkdir(parents=True, exist_ok=True)
            for number, path in enumerate(paths):
                shutil.copy(path, mail / f"{prefix}{number}.eml")
        _, train_seconds = run_spamnb("train", mail, "--model", Path(directory, "model"))
        output, seconds = run_spamnb("mislabelled", mail, "--json")
    is_planted = ["/Inbox/spam" in json.loads(line)["source"] for line in output.splitlines()]
    ratio = f"{seconds / train_seconds:.2f}"
    return [name, sum(is_planted[:LISTED_COUNT]), sum(is_planted), len(is_planted), ratio]


def main() -> None:
    argument_parser = create_parser(__doc__)
    argument_parser.add_argument("--ham", type=int, default=1100, help="real mails in the inbox")
    argument_parser.add_argument("--spam", type=int, default=600, help="messages in Junk")
    arguments = argument_parser.parse_args()
    print_table(
        f"{PLANTED_COUNT} spams in the inbox",
        [f"In the first {LISTED_COUNT} rows", "In all rows", "Rows", "CPU time over `train`'s"],
        (measure_stream(arguments.corpora, x, arguments.ham, arguments.spam) for x in STREAMS),
    )


if __name__ == "__main__":
    main()
