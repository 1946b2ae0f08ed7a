"""Rebuild the starter, and measure it with whole sources and sender domains held out."""

from itertools import batched

import numpy as np
from mail_corpora import create_parser
from starter_domains import write_domain_tables
from starter_evaluation import print_online_results, print_untrained_results
from starter_senders import create_sender_examples, fit_starter
from starter_sources import FOLD_COUNT, Sample, mask_source_names, read_samples
from starter_words import WordExample, extract_word_features, fit_word_entries

from spamnb.arrays import Keys
from spamnb.features.matrix import CountMatrix, FeatureVector
from spamnb.spam.scoring import LABELS
from spamnb.spam.starter import Starter


def main() -> None:
    corpora = create_parser(__doc__).parse_args().corpora
    write_domain_tables()
    samples = read_samples(corpora)
    rows = extract_word_features(sample.message for sample in samples)
    word_examples = create_word_examples(samples, rows)
    fold_entries = [
        fit_word_entries([example for fold, example in word_examples if fold != held_out_fold])
        for held_out_fold in range(FOLD_COUNT)
    ]
    word_scores = compute_word_scores(samples, rows, fold_entries)
    examples = create_sender_examples(samples, word_scores)
    fit_starter(fit_word_entries([example for _, example in word_examples]), examples).save()

    fold_starters = [
        fit_starter(entries, [example for example in examples if example.fold != held_out_fold])
        for held_out_fold, entries in enumerate(fold_entries)
    ]
    print_untrained_results(samples, word_scores, fold_starters)
    print_online_results(corpora, fold_starters)


def create_word_examples(
    samples: list[Sample], rows: list[FeatureVector]
) -> list[tuple[int, WordExample]]:
    """Return the fold and the example of each sample that may be trained on."""
    examples = []
    for batch in batched(zip(samples, rows, strict=True), 256, strict=False):
        trainable = [(sample, row) for sample, row in batch if sample.group.word_weight]
        masked = [mask_source_names(sample.message) for sample, _ in trainable]
        masked_rows = iter(extract_word_features(filter(None, masked)))
        for ((_, group, fold), row), masked_message in zip(trainable, masked, strict=True):
            features = next(masked_rows) if masked_message else row
            example = WordExample(features, LABELS.index(group.label), group.word_weight)
            examples.append((fold, example))
    return examples


def compute_word_scores(
    samples: list[Sample], rows: list[FeatureVector], fold_entries: list[Keys]
) -> list[float]:
    """Score each sample, unmasked, with the word model that was fitted without its fold."""
    scores = np.zeros(len(samples))
    for fold, entries in enumerate(fold_entries):
        starter = Starter(entries, word_slope=1, bias=0, sender_weights={})
        indices = [index for index, sample in enumerate(samples) if sample.fold == fold]
        for batch in batched(indices, 256, strict=False):
            matrix = CountMatrix.from_rows([rows[index] for index in batch])
            scores[list(batch)] = starter.create_word_term(matrix).scores
    return list(scores)


if __name__ == "__main__":
    main()
