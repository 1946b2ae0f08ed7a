"""Whole processes beside bogofilter: classify, train, start-up and memory."""

import compileall
import os
import random
import re
import shlex
import shutil
import statistics
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import chdir
from itertools import islice
from pathlib import Path

from mail_corpora import STREAMS, Mail, create_parser, print_table, read_folder, read_stream

import spamnb
from spamnb.mail.message import read_message

LABELS = ("ham", "spam")
SAMPLES = Path(__file__).resolve().parent.parent / "corpora" / "samples"
SPAMNB = shlex.quote(str(Path(sys.executable).with_name("spamnb")))
BOGOFILTER = "bogofilter -C -e -d words"
# Runs a command from a small process, because a child's peak memory starts at its parent's.
_PEAK_SCRIPT = "import os,sys,resource as r;os.system(sys.argv[1]);print(r.getrusage(-1)[2])"


def time_commands(commands: dict[str, str], round_count: int) -> dict[str, float]:
    """Return each shell command's median wall time. Rounds alternate, so noise hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(round_count):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run(command, shell=True, check=True, capture_output=True)
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def measure_command(command: str) -> tuple[float, float]:
    """Return the wall time of a shell command, and the peak megabytes of its largest process."""
    start = time.perf_counter()
    quiet_command = f"{command} >/dev/null 2>&1 || kill $PPID"
    peak_kibibytes = subprocess.check_output([sys.executable, "-c", _PEAK_SCRIPT, quiet_command])
    return time.perf_counter() - start, int(peak_kibibytes) / 1024


def write_mbox(path: str, messages: Iterable[bytes]) -> None:
    with open(path, "wb") as file:
        for raw in messages:
            quoted = re.sub(rb"(?m)^(>*From )", rb">\1", re.sub(rb"\AFrom .*\n", b"", raw))
            file.write(b"From a@example.com Mon Jan  4 10:00:00 2021\n" + quoted.rstrip() + b"\n\n")


def read_modern_mail(corpora: Path) -> list[Mail]:
    return [mail for label in LABELS for mail in read_folder(corpora / "modern" / label, label)]


def read_mixed_mail(corpora: Path) -> list[Mail]:
    return [mail for name in STREAMS for mail in read_stream(corpora, name)] + read_modern_mail(
        corpora
    )


def read_recent_mail(corpora: Path) -> list[Mail]:
    """Return today's mail, with real headers and much HTML."""
    mails = read_stream(corpora, "household") + read_stream(corpora, "linux-nvdimm")
    mails += [mail for label in LABELS for mail in read_folder(corpora / "recent" / label, label)]
    return mails + read_modern_mail(corpora)


def benchmark_folders(title: str, mails: list[Mail], round_count: int) -> None:
    for index, (raw, label) in enumerate(mails):
        Path("set", label).mkdir(parents=True, exist_ok=True)
        Path("set", label, f"{index}.eml").write_bytes(raw)
    for label in LABELS:
        write_mbox(f"{label}.mbox", (mail.raw for mail in mails if mail.label == label))
    write_mbox("all.mbox", (mail.raw for mail in mails))
    layouts = {
        "files": ("set/ham", "set/spam", "set", "find {} -type f | {} -b"),
        "mbox": ("ham.mbox", "spam.mbox", "all.mbox", "{1} -M < {0}"),
    }
    rows = []
    for layout, (ham, spam, both, peer) in layouts.items():
        train = f"{SPAMNB} train --ham {ham} --spam {spam} --model m"
        register = [peer.format(ham, f"{BOGOFILTER} -n"), peer.format(spam, f"{BOGOFILTER} -s")]
        commands = {
            "clear": "rm -rf m m-wal m-shm words; mkdir words; sync",
            "peer train": " && ".join(register),
            "train": train,
            "train again": train,
            "peer classify": peer.format(both, f"{BOGOFILTER} -T"),
            "classify": f"{SPAMNB} classify {both} --model m",
            "classify --jobs 1": f"{SPAMNB} classify {both} --model m --jobs 1",
        }
        seconds = time_commands(commands, round_count)
        for name in ("classify", "classify --jobs 1", "train"):
            own, peer_seconds = seconds[name], seconds[f"peer {name.split()[0]}"]
            cells = f"{own:.2f} s", f"{peer_seconds:.2f} s", f"{peer_seconds / own:.2f}x"
            rows.append([f"`{name}`, {layout}", *cells])
        rows.append([f"`train` again, {layout}", f"{seconds['train again']:.2f} s", "", ""])
    print_table(f"{title}: {len(mails):,} messages", ["spamnb", "bogofilter", "Speed"], rows)
    shutil.rmtree("set")


def generate_mail(mails: list[Mail], total_count: int) -> Iterator[Mail]:
    """Repeat the texts, each round in another cipher, so that new words keep arriving."""
    messages = [(read_message(raw), label) for raw, label in mails]
    random.Random(0).shuffle(messages)
    for index in range(total_count):
        if index % len(messages) == 0:
            letters = "".join(random.Random(index).sample(string.ascii_lowercase, 26))
            cipher = bytes.maketrans(string.ascii_lowercase.encode(), letters.encode())
        message, label = messages[index % len(messages)]
        text = f"{message.subject}\n\n{message.text}".encode(errors="replace")
        yield Mail(b"Message-ID: <%d>\nSubject: " % index + text.translate(cipher), label)


def prepare_large_training(mails: list[Mail], total_count: int) -> str:
    """Write the mboxes, and return the command that trains on them."""
    for label in LABELS:
        generated = generate_mail(mails, total_count)
        write_mbox(f"{label}.mbox", (mail.raw for mail in generated if mail.label == label))
    return f"{SPAMNB} train --ham ham.mbox --spam spam.mbox --model {total_count}.model"


def benchmark_one_message(mails: list[Mail]) -> None:
    time_commands({"train": prepare_large_training(mails, 100_000)}, round_count=1)
    commands = {"numpy": f"{shlex.quote(sys.executable)} -c 'import numpy'"}
    for language in ("english", "chinese"):
        for command in ("classify -", "filter"):
            sample = shlex.quote(str(SAMPLES / f"{language}-ham.eml"))
            name = f"`{command.split()[0]}`, {language.title()}"
            commands[name] = f"{SPAMNB} {command} --model 100000.model < {sample}"
    seconds = time_commands(commands, round_count=21)
    baseline = seconds.pop("numpy")
    rows = [[name, f"{1000 * t:.0f} ms", f"{t / baseline:.2f}x"] for name, t in seconds.items()]
    learn_seconds = []
    with spamnb.SpamFilter("100000.model") as spam_filter:
        for raw, label in islice(generate_mail(mails, 102_000), 100_000, None):
            start = time.perf_counter()
            spam_filter.learn(raw, label)
            learn_seconds.append(time.perf_counter() - start)
    for summarize in (statistics.median, statistics.mean, max):
        name = f"`SpamFilter.learn`, {summarize.__name__} of 2,000"
        rows.append([name, f"{1000 * summarize(learn_seconds):.1f} ms", ""])
    headings = ["Time", f"Over `import numpy` ({1000 * baseline:.0f} ms)"]
    print_table("One message, 100,000 in the model", headings, rows)


def benchmark_memory(mails: list[Mail]) -> None:
    commands = {
        "`train`": prepare_large_training(mails, 250_000),
        "`classify`": f"{SPAMNB} classify ham.mbox spam.mbox --model 250000.model",
    }
    results = {name: measure_command(command) for name, command in commands.items()}
    rows = [[name, f"{t:.1f} s", f"{peak:.0f} MB"] for name, (t, peak) in results.items()]
    size = os.path.getsize("250000.model") / 1e6
    print_table(f"250,000 messages (a model of {size:.0f} MB)", ["Time", "Largest process"], rows)


def main() -> None:
    parts = ["recent", "mixed", "one-message", "memory"]
    parser = create_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    if not shutil.which("bogofilter"):
        raise SystemExit("This needs bogofilter: apt-get install bogofilter")
    compileall.compile_dir(spamnb.__path__[0], quiet=1)  # As an installer does.
    corpora = options.corpora.resolve()
    mails = read_mixed_mail(corpora)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        if "recent" in options.only:
            benchmark_folders("Today's mail", read_recent_mail(corpora), options.rounds)
        if "mixed" in options.only:
            benchmark_folders("Mixed mail", mails, options.rounds)
        if "one-message" in options.only:
            benchmark_one_message(mails)
        if "memory" in options.only:
            benchmark_memory(mails)


if __name__ == "__main__":
    main()
