"""Build a table of nltk's stems of the common words in the English mail corpora.

Stored models depend on spamnb/features/stems.npy: replace it only with a new EXTRACTOR_VERSION.
"""

from collections import Counter
from pathlib import Path

import numpy as np
from mail_corpora import STREAMS, create_parser, read_stream
from nltk.stem.snowball import EnglishStemmer

from spamnb.arrays import Keys
from spamnb.mail.message import read_message
from spamnb.tokenization.words import tokenize_texts

MIN_MESSAGE_COUNT = 5


def build_stem_table(corpora: Path) -> Keys:
    """Return two rows: the sorted keys of words that differ from their stems, and the stems'."""
    message_counts = Counter[str]()
    for name in set(STREAMS) - {"ccert"}:
        for raw, _ in read_stream(corpora, name):
            message_counts.update(set(tokenize_texts([read_message(raw).text]).decode_tokens()))
    words = (word for word, count in message_counts.items() if count >= MIN_MESSAGE_COUNT)
    stemmer = EnglishStemmer()
    stems = {word: stemmer.stem(word) for word in words if word.isascii() and word.isalpha()}
    pairs = [(word, stem) for word, stem in stems.items() if stem != word]
    table = np.stack([tokenize_texts(column).keys for column in zip(*pairs, strict=True)])
    return np.ascontiguousarray(table[:, table[0].argsort()])


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("output", type=Path, help="the .npy file to write")
    options = parser.parse_args()
    np.save(options.output, build_stem_table(options.corpora))


if __name__ == "__main__":
    main()
