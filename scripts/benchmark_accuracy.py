"""Online accuracy beside bogofilter: classify each message, then learn it, one call at a time."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from filters import Bogofilter, Filter, LinearFilter, Prediction, Spamnb
from mail_corpora import STREAMS, create_parser, print_table, read_index, read_stream
lazy from matplotlib import rc_context
lazy from matplotlib.figure import Figure

from spamnb.evaluation.metrics import compute_calibration_error, compute_spam_metrics
from spamnb.naive_bayes.probability import compute_sigmoid

FILTERS: dict[str, Callable[[], Filter]] = {
    # Without the starter, which was built from some of these streams.
    "spamnb": partial(Spamnb, starter=False),
    "bogofilter": Bogofilter,
    "SGD, hashed words and pairs": LinearFilter,
    "textbook naive Bayes": partial(Spamnb, textbook=True),
}
WARM_UP_COUNT = 500


def run_online(corpora: Path, job: tuple[str, str]) -> list[Prediction]:
    filter_name, stream = job
    spam_filter, predictions = FILTERS[filter_name](), []
    for mail in read_stream(corpora, stream):
        predictions += spam_filter.classify_many([mail])
        spam_filter.learn_correction(mail)
    return predictions


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--plot", type=Path, help="draw the (1-ROCA) table into this SVG file")
    parser.add_argument("--filters", nargs="+", choices=FILTERS, default=list(FILTERS)[:2])
    options = parser.parse_args()
    jobs = [(name, stream) for name in options.filters for stream in STREAMS]
    with ProcessPoolExecutor() as pool:
        results = pool.map(partial(run_online, options.corpora), jobs)
        predictions = dict(zip(jobs, results, strict=True))
    is_spam = {
        stream: [label == "spam" for _, label in read_index(options.corpora, stream)]
        for stream in STREAMS
    }

    def compute_metric(name: str, streams: Sequence[str], key: str) -> float:
        scores, labels = zip(*(row for s in streams for row in predictions[name, s]), strict=True)
        outcomes = [outcome for stream in streams for outcome in is_spam[stream]]
        return float(compute_spam_metrics(outcomes, scores, labels)[key])

    errors = {
        name: [compute_metric(name, [stream], "one_minus_roca_percent") for stream in STREAMS]
        for name in options.filters
    }
    rows = [
        [
            name,
            *(f"{error:.3f}" for error in errors[name]),
            f"{geometric_mean(errors[name]):.4f}",
            f"{compute_metric(name, STREAMS, 'ham_lost'):.3%}",
            f"{1 - compute_metric(name, STREAMS, 'spam_missed'):.1%}",
        ]
        for name in options.filters
    ]
    print_table("(1-ROCA)%", [*STREAMS, "Geometric mean", "Ham lost", "Spam caught"], rows)
    calibration_error = max(
        compute_calibration_error(
            is_spam[stream][WARM_UP_COUNT:],
            compute_sigmoid(np.array([row.score for row in rows[WARM_UP_COUNT:]])),
        )
        for (name, stream), rows in predictions.items()
        if name == options.filters[0]
    )
    print(f"\nCalibration error after {WARM_UP_COUNT} messages: at most {calibration_error:.4f}")
    if options.plot:
        plot_errors(errors, options.plot)


def plot_errors(errors: dict[str, list[float]], path: Path) -> None:
    figure = Figure(figsize=(7.5, 3), layout="constrained")
    axes = figure.subplots()
    for (name, values), marker in zip(errors.items(), "os^D", strict=False):
        axes.plot(values, STREAMS, marker, label=name)
    axes.set(xscale="log", xlabel="Online (1-ROCA)%, lower is better")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "spamnb"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main()
