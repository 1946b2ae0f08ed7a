"""Accuracy under the ways that people really train, with default settings, beside bogofilter."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean

from filters import Bogofilter, Spamnb
from mail_corpora import create_parser, print_table
from training_scenarios import SCENARIOS, Split, TrainableFilter


def run_scenario(
    corpora: Path, is_shuffled: bool, name: str, create: Callable[[], TrainableFilter], stream: str
) -> tuple[float, float, float]:
    """Return the rates of ham lost, ham passed and spam caught."""
    spam_filter = create()
    test = SCENARIOS[name].run(spam_filter, Split.from_stream(corpora, stream, is_shuffled))
    pairs = zip(test, spam_filter.classify_many(test), strict=True)
    counts = Counter((mail.label, prediction.label) for mail, prediction in pairs)
    totals = Counter(mail.label for mail in test)
    return (
        counts["ham", "spam"] / totals["ham"],
        counts["ham", "ham"] / totals["ham"],
        counts["spam", "spam"] / totals["spam"],
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--shuffle", action="store_true", help="remove the streams' drift")
    parser.add_argument("--only", default="", help="run the scenarios whose name contains this")
    parser.add_argument("--no-peer", action="store_true", help="leave bogofilter out")
    options = parser.parse_args()
    run = partial(run_scenario, options.corpora, options.shuffle)
    with ProcessPoolExecutor() as pool:

        def measure_row(name: str) -> list[str]:
            streams = SCENARIOS[name].streams
            lost, passed, caught = zip(*pool.map(partial(run, name, Spamnb), streams), strict=True)
            row = [
                name,
                " / ".join(f"{100 * rate:.2f}" for rate in lost),
                " / ".join(f"{100 * rate:.0f}" for rate in passed),
                " / ".join(f"{100 * rate:.1f}" for rate in caught),
            ]
            if options.no_peer:
                return row
            lost, _, caught = zip(*pool.map(partial(run, name, Bogofilter), streams), strict=True)
            return [*row, f"{100 * mean(lost):.2f}", f"{100 * mean(caught):.0f}"]

        headings = ["Ham lost", "Ham passed", "Spam caught", "bogofilter: lost", "caught"]
        rows = (measure_row(name) for name in SCENARIOS if options.only in name)
        print_table("Percent, by stream", headings[: 3 if options.no_peer else 5], rows)


if __name__ == "__main__":
    main()
