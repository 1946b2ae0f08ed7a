"""Time `spamnb serve` through spamc: beside `spamd -L`, on each store, and during training.

Usage: python scripts/benchmark_daemon.py CORPORA [--compared 600] [--users 1000] [--load 20000]
"""

import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import Event, Process, Value
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event as EventType
from pathlib import Path
from typing import NamedTuple

import psutil
from mail_corpora import STREAMS, create_parser, read_index

from spamnb import SpamFilter
from spamnb.models.examples import LabelSource

sys.path.append(str(Path(__file__).parent.parent))
from tests.postgresql import run_postgresql

TRAINING_COUNT = 4000
CORRECTIONS_PER_USER = 8
LOAD_CLIENT_COUNT = 50
WORKER_COUNT = os.process_cpu_count() or 1
# The first messages that a worker handles are slow, so they are not timed.
WARM_UP_COUNT = 20

type LabelledPaths = list[tuple[Path, str]]


class Server(NamedTuple):
    process: psutil.Process
    spamc_command: list[str]
    user_count: int

    def time_request(self, request_index: int, message: Path) -> float | None:
        """Return the seconds that spamc took to get a verdict, or None if it got none."""
        user_options = ["-u", f"user{request_index % self.user_count}"] if self.user_count else []
        start_time = time.perf_counter()
        with message.open("rb") as file:
            command = [*self.spamc_command, "-c", *user_options]
            process = subprocess.run(command, stdin=file, capture_output=True)
        if process.returncode in (0, 1) and process.stdout.endswith(b"/5.0\n"):
            return time.perf_counter() - start_time
        print(message, "failed:", process.returncode, process.stderr, file=sys.stderr)
        return None

    def send_messages(self, messages: list[Path], client_count: int) -> list[float]:
        with ThreadPoolExecutor(client_count) as executor:
            durations = executor.map(self.time_request, range(len(messages)), messages)
            return [duration for duration in durations if duration is not None]

    def get_cpu_seconds(self) -> float:
        """Return the CPU time of the workers, including that of workers that were replaced."""
        processes = [self.process, *self.process.children()]
        return float(sum(sum(process.cpu_times()[:4]) for process in processes))

    def print_row(self, name: str, messages: list[Path], client_count: int) -> None:
        start_time, start_cpu_seconds = time.perf_counter(), self.get_cpu_seconds()
        durations = self.send_messages(messages, client_count)
        rate = len(durations) / (time.perf_counter() - start_time)
        cpu_seconds = (self.get_cpu_seconds() - start_cpu_seconds) / len(messages)
        percentiles = statistics.quantiles(durations, n=100)
        worker_bytes = max(worker.memory_info().rss for worker in self.process.children())
        print(
            f"| {name} | {client_count} | {len(messages):,} | {len(messages) - len(durations)}"
            f" | {rate:.0f} | {1000 * cpu_seconds:.2f} | {1000 * percentiles[49]:.0f}"
            f" | {1000 * percentiles[98]:.0f} | {worker_bytes / 1e6:.0f} |",
            flush=True,
        )


@contextmanager
def run_server(command: list[str], warm_up: list[Path], user_count: int = 0) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen([*command, f"--listen=127.0.0.1:{port}"], stderr=subprocess.DEVNULL)
    spamc_command = ["spamc", "-x", "-l", "-d", "127.0.0.1", "-p", str(port), "-s", str(2**26)]
    server = Server(psutil.Process(process.pid), spamc_command, user_count)
    try:
        while subprocess.run([*spamc_command, "-K"], capture_output=True).returncode:
            if process.poll() is not None:
                sys.exit(f"{' '.join(command)} did not start")
        server.send_messages(warm_up, WORKER_COUNT)
        yield server
    finally:
        process.terminate()
        process.wait()


def learn_messages(spam_filter: SpamFilter, mail: LabelledPaths, label_source: LabelSource) -> None:
    messages = [path.read_bytes() for path, _ in mail]
    spam_filter.partial_fit(messages, [label for _, label in mail], label_source=label_source)


def train_users(model: str, mail: LabelledPaths, user_count: int) -> None:
    rng = random.Random(0)
    with SpamFilter(model) as site:
        for user_index in range(user_count):
            corrections = rng.sample(mail, CORRECTIONS_PER_USER)
            user_filter = site.select_user(f"user{user_index}")
            learn_messages(user_filter, corrections, LabelSource.CORRECTION)


def train_until_stopped(
    model: str, mail: LabelledPaths, learned_count: Synchronized[int], stop_event: EventType
) -> None:
    with SpamFilter(model) as spam_filter:
        for path, label in mail:
            if stop_event.is_set():
                return
            spam_filter.learn(path.read_bytes(), label)
            learned_count.value += 1


def print_load_rows(server: Server, model: str, messages: list[Path], mail: LabelledPaths) -> None:
    """Print a row for each quarter of `messages`, while another process learns `mail`."""
    learned_count, stop_event = Value("q", 0), Event()
    trainer = Process(target=train_until_stopped, args=(model, mail, learned_count, stop_event))
    trainer.start()
    try:
        while trainer.is_alive() and not learned_count.value:
            time.sleep(0.05)
        for quarter in range(4):
            name = f"SQLite and a trainer, quarter {quarter + 1}"
            server.print_row(name, messages[quarter::4], LOAD_CLIENT_COUNT)
    finally:
        stop_event.set()
        trainer.join()
    if trainer.exitcode:
        sys.exit("the trainer failed")
    print(f"\nThe trainer learned {learned_count.value:,} messages.")


def main() -> None:
    argument_parser = create_parser(__doc__)
    argument_parser.add_argument("--compared", type=int, default=600, help="messages for spamd")
    argument_parser.add_argument("--users", type=int, default=1000, help="users with a layer")
    argument_parser.add_argument("--load", type=int, default=20_000, help="messages under load")
    arguments = argument_parser.parse_args()
    mail = [entry for name in STREAMS for entry in read_index(arguments.corpora, name)]
    spamd = shutil.which("spamd", path=f"{os.environ['PATH']}:/usr/sbin")
    pg_ctl = max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    if len(mail) < TRAINING_COUNT + arguments.load or spamd is None or pg_ctl is None:
        sys.exit("this needs the mail corpora, spamc, spamd and PostgreSQL")
    random.Random(0).shuffle(mail)
    training_mail, other_mail = mail[:TRAINING_COUNT], mail[TRAINING_COUNT:]
    paths = [path for path, _ in other_mail]
    warm_up, client_count = paths[-WARM_UP_COUNT:], 2 * WORKER_COUNT
    # Every user makes requests, so the memory includes whatever a worker keeps for each.
    store_paths = paths[: max(2 * arguments.users, arguments.compared)]

    print("| Daemon | Clients | Messages | Failed | A second | CPU ms | p50 ms | p99 ms | MB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    command = [spamd, "-L", "-x", "-s", "null", "--round-robin", f"--max-children={WORKER_COUNT}"]
    with run_server(command + ["-u", "nobody"] * (os.geteuid() == 0), warm_up) as server:
        server.print_row("spamd -L", paths[: arguments.compared], client_count)
    with tempfile.TemporaryDirectory() as directory, run_postgresql(pg_ctl.parent) as database:
        model, spamnb = str(Path(directory, "mail.model")), [sys.executable, "-m", "spamnb"]
        with SpamFilter(model) as site:
            learn_messages(site, training_mail, LabelSource.FOLDER)
        train_users(model, other_mail, arguments.users)
        backup_command = [*spamnb, "model", "backup", database.url, f"--model={model}"]
        subprocess.run(backup_command, check=True, stdout=subprocess.DEVNULL)
        for name, location in (("SQLite", model), ("PostgreSQL", database.url)):
            command = [*spamnb, "serve", f"--model={location}"]
            with run_server(command, warm_up) as server:
                server.print_row(name, store_paths, client_count)
            with run_server([*command, "--per-user"], warm_up, arguments.users) as server:
                server.print_row(f"{name}, {arguments.users:,} users", store_paths, client_count)
        if arguments.load:
            with run_server([*spamnb, "serve", f"--model={model}"], warm_up) as server:
                print_load_rows(server, model, paths[: arguments.load], other_mail[::-1])


if __name__ == "__main__":
    main()
