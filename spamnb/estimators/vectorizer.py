"""`TextVectorizer`: texts to a sparse matrix of counts, for any scikit-learn model."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted
lazy from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from spamnb.arrays import Keys, find_unique
from spamnb.errors import InputError
from spamnb.estimators.inputs import format_dictionary, set_text_input_tags, validate_texts
from spamnb.estimators.saving import PersistenceMixin, State
from spamnb.features.matrix import CountMatrix
from spamnb.tokenization.hashing import hash_tokens
from spamnb.tokenization.words import TOKENIZER_VERSION, TokenBatch, tokenize_texts
from spamnb.topics.features import FeatureGroup, count_groups, extract_word_groups
from spamnb.topics.texts import Text, read_batches


class TextVectorizer(TransformerMixin, PersistenceMixin):  # type: ignore[misc]
    """Counts English and Chinese words; those of a subject are also counted separately.

    A text is a string, a raw message as bytes, or the Path of a message. `pairs` adds pairs of
    words. A feature gets a column once `min_df` texts have had it, up to `max_features` columns,
    the most frequent first. `stop_words` is "english" or a list of words to leave out.
    `dictionary` is a list of words for jieba.

    >>> vectorizer = TextVectorizer()
    >>> vectorizer.fit_transform(["Free, free cash", "免费发票"]).toarray()
    array([[1, 2, 0, 0],
           [0, 0, 1, 1]])
    >>> vectorizer.get_feature_names_out().tolist()
    ['cash', 'free', '免费', '发票']
    """

    def __init__(
        self,
        *,
        pairs: bool = False,
        min_df: int = 1,
        dictionary: Sequence[str] = (),
        stop_words: str | Collection[str] | None = None,
        max_features: int | None = None,
    ) -> None:
        self.pairs = pairs
        self.min_df = min_df
        self.dictionary = dictionary
        self.stop_words = stop_words
        self.max_features = max_features

    def fit(self, X: Iterable[Text], y: Any = None) -> Self:
        """Discard the vocabulary, then give the features of the texts columns, in sorted order."""
        self._update_vocabulary(X, reset=True)
        return self

    def partial_fit(self, X: Iterable[Text], y: Any = None) -> Self:
        """Give new features the next columns. Existing columns do not move."""
        self._update_vocabulary(X, reset=not hasattr(self, "vocabulary_"))
        return self

    def fit_transform(self, X: Iterable[Text], y: Any = None) -> Any:
        """`fit` and `transform` with one pass over the texts."""
        matrices = self._update_vocabulary(X, reset=True)[::-1]
        # Each matrix is released once it is converted.
        return self._stack_matrices(matrices.pop() for _ in range(len(matrices)))

    def transform(self, X: Iterable[Text]) -> Any:
        """Return a CSR matrix with one row per text. Features without a column are left out."""
        check_is_fitted(self)
        batches = self._extract_batches(X, self._tokenizer_version)
        return self._stack_matrices(matrix for matrix, _ in batches)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the name of each column."""
        check_is_fitted(self)
        return np.array(list(self.vocabulary_), dtype=object)

    def _extract_batches(
        self, X: Any, version: int
    ) -> Iterator[tuple[CountMatrix, list[FeatureGroup]]]:
        dictionary = format_dictionary(self.dictionary)
        stop_keys = _hash_stop_words(self.stop_words, dictionary, version)

        def tokenize_words(texts: Sequence[str]) -> TokenBatch:
            tokens = tokenize_texts(texts, dictionary, version=version)
            if stop_keys is None:
                return tokens
            return tokens.select_tokens(np.flatnonzero(~np.isin(tokens.keys, stop_keys)))

        for texts in read_batches(validate_texts(X)):
            groups = extract_word_groups(texts, tokenize_words, include_pairs=bool(self.pairs))
            yield count_groups(groups, len(texts), is_binary=False), groups

    def _update_vocabulary(self, X: Any, reset: bool) -> list[CountMatrix]:
        _validate_count("min_df", self.min_df)
        if self.max_features is not None:
            _validate_count("max_features", self.max_features)
        columns = {} if reset else self._columns
        version = TOKENIZER_VERSION if reset else self._tokenizer_version
        matrices, names = [], dict[int, str]()  # The names of the features without a column.
        for matrix, groups in self._extract_batches(X, version):
            matrices.append(matrix)
            for group in groups:
                keys, positions = find_unique(group.keys)
                new = np.flatnonzero([k not in names and k not in columns for k in keys.tolist()])
                names.update(zip(keys[new].tolist(), group.get_names(positions[new]), strict=True))
        if not matrices:
            raise InputError("there are no texts to learn from")
        if reset:
            self._import_state(
                {"names": [], "columns": [], "waiting": [], "tokenizer_version": version}
            )
        for key in sorted(self._select_new_keys(matrices, names), key=names.__getitem__):
            self._pending_frequencies.pop(key, None)
            self._columns[key] = self.vocabulary_.setdefault(names[key], len(self.vocabulary_))
        return matrices

    def _select_new_keys(self, matrices: list[CountMatrix], names: dict[int, str]) -> list[int]:
        keys, pending = list(names), self._pending_frequencies
        if self.min_df > 1:
            frequencies = _sum_columns(matrices, is_binary=True)
            pending.update({key: pending.get(key, 0) + frequencies[key] for key in keys})
            keys = [key for key in keys if pending[key] >= self.min_df]
        if self.max_features is not None:
            counts = _sum_columns(matrices, is_binary=False)
            keys.sort(key=lambda key: (-counts[key], names[key]))
            del keys[max(self.max_features - len(self.vocabulary_), 0) :]
        return keys

    def _stack_matrices(self, matrices: Iterable[CountMatrix]) -> Any:
        column_count = len(self.vocabulary_)
        blocks = [sparse.csr_matrix((0, column_count), dtype=np.int64)]
        for matrix in matrices:
            keys = matrix.feature_keys.tolist()
            columns = np.array([self._columns.get(key, -1) for key in keys], int)
            known = matrix.select_columns(columns >= 0)
            parts = known.data.astype(np.int64), columns[columns >= 0][known.indices], known.indptr
            blocks.append(sparse.csr_matrix(parts, shape=(matrix.row_count, column_count)))
        stacked = sparse.vstack(blocks, format="csr")
        stacked.sort_indices()
        return stacked

    def _export_state(self) -> State:
        return {
            "names": list(self.vocabulary_),
            "columns": list(self._columns.items()),
            "waiting": list(self._pending_frequencies.items()),
            "tokenizer_version": self._tokenizer_version,
        }

    def _import_state(self, state: State) -> None:
        self.vocabulary_ = {name: column for column, name in enumerate(state["names"])}
        self._columns: dict[int, int] = dict(state["columns"])
        # The number of texts that have had each feature without a column.
        self._pending_frequencies: dict[int, int] = dict(state["waiting"])
        self._tokenizer_version: int = state.get("tokenizer_version", 1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_waiting" in state:  # Version 0.1 pickled this.
            state |= {"_pending_frequencies": state.pop("_waiting"), "_tokenizer_version": 1}
        super().__setstate__({"stop_words": None, "max_features": None} | state)

    def __sklearn_tags__(self) -> Any:
        return set_text_input_tags(super().__sklearn_tags__())


def _validate_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be an integer, 1 or more, got {value!r}")


def _hash_stop_words(stop_words: Any, dictionary: str, version: int) -> Keys | None:
    if stop_words is None:
        return None
    if isinstance(stop_words, str):
        stop_words = ENGLISH_STOP_WORDS if stop_words == "english" else None
    if not isinstance(stop_words, Collection) or not all(isinstance(w, str) for w in stop_words):
        raise InputError("stop_words must be 'english' or a list of words")
    tokens = tokenize_texts(list(stop_words), dictionary, version=version)
    is_whole_word = np.bincount(tokens.rows)[tokens.rows] == 1
    # jieba may split a word on its own that it keeps whole in a sentence.
    return np.concatenate([tokens.keys[is_whole_word], hash_tokens(stop_words)])


def _sum_columns(matrices: list[CountMatrix], *, is_binary: bool) -> Counter[int]:
    """Return the total count of each key; with `is_binary`, the number of rows that have it."""
    totals = Counter[int]()
    for matrix in matrices:
        sums = np.bincount(matrix.indices, None if is_binary else matrix.data).astype(int)
        totals.update(dict(zip(matrix.feature_keys.tolist(), sums.tolist(), strict=True)))
    return totals
