"""The size and accuracy of a 250,000-message model, with and without its size limit."""

import math
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path

from benchmark_speed import generate_mail, read_mixed_mail
from mail_corpora import create_parser, print_table

from spamnb import SpamFilter
from spamnb.evaluation.metrics import compute_spam_metrics
from spamnb.mail.digest import compute_message_digest
from spamnb.spam import retention

BATCH_COUNT = 10
BATCH_SIZE = 25_000
TEST_COUNT = 5_000  # For each batch.
UNTESTED_BATCH_COUNT = 4  # Little has expired until then.


def measure_model(corpora: Path, max_bytes: float) -> list[str]:
    """Learn in order of arrival. After each batch, test on mail that was held out from it."""
    retention.MAX_BYTES = max_bytes
    mails = {compute_message_digest(mail.raw): mail for mail in read_mixed_mail(corpora)}
    stream = generate_mail(list(mails.values()), BATCH_COUNT * (BATCH_SIZE + TEST_COUNT))
    test, verdicts = [], []
    with tempfile.TemporaryDirectory() as directory, SpamFilter(Path(directory, "m")) as model:
        for index, batch in enumerate(batched(stream, BATCH_SIZE + TEST_COUNT, strict=True)):
            shuffled = random.Random(index).sample(batch, len(batch))
            training, held_out = shuffled[:BATCH_SIZE], shuffled[BATCH_SIZE:]
            model.partial_fit([mail.raw for mail in training], [mail.label for mail in training])
            if index >= UNTESTED_BATCH_COUNT:
                test += held_out
                verdicts += model.classify_many(mail.raw for mail in held_out)
        size = model.store.get_size()
    scores, labels = [v.score for v in verdicts], [v.label for v in verdicts]
    metrics = compute_spam_metrics([mail.label == "spam" for mail in test], scores, labels)
    return [
        "none" if max_bytes == math.inf else "default",
        f"{size / 1e6:.0f} MB",
        f"{metrics['one_minus_roca_percent']:.4f}",
        f"{metrics['ham_lost']:.2%}",
        f"{1 - metrics['spam_missed']:.1%}",
    ]


def main() -> None:
    measure = partial(measure_model, create_parser(__doc__).parse_args().corpora)
    with ProcessPoolExecutor() as pool:
        rows = pool.map(measure, [retention.MAX_BYTES, math.inf])
        print_table("Size limit", ["File", "(1-ROCA)%", "Ham lost", "Spam caught"], rows)


if __name__ == "__main__":
    main()
