"""Read the public corpora that the benchmarks and the starter use (see corpora/README.md)."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from spamnb.mail.sources import read_source

STREAMS = ("spamassassin", "ccert", "enron1", "enron2", "enron5")
_RECENT_STREAMS = ("household", "linux-nvdimm")


class Mail(NamedTuple):
    raw: bytes
    label: str


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpora", type=Path, help="the directory of unpacked corpora")
    return parser


def read_index(corpora: Path, name: str) -> list[tuple[Path, str]]:
    """Return the files of a stream, in order, with their labels."""
    directory = corpora / ("recent" if name in _RECENT_STREAMS else "mail") / name / "full"
    lines = (line.split() for line in (directory / "index").read_text().splitlines())
    return [((directory / path).resolve(), label) for label, path in lines]


def read_stream(corpora: Path, name: str) -> list[Mail]:
    return [Mail(path.read_bytes(), label) for path, label in read_index(corpora, name)]


def read_folder(path: Path, label: str) -> list[Mail]:
    return [Mail(raw, label) for _, raw in read_source(str(path), _raise_error)]


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {title} | {' | '.join(headings)} |\n|---|{'---:|' * len(headings)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def _raise_error(error: Exception) -> NoReturn:
    raise error
