"""Stratified, grouped folds for cross-validation."""

from collections.abc import Hashable, Iterable, Sequence

lazy import numpy as np

from spamnb.errors import InputError
lazy from spamnb.arrays import Integers

DEFAULT_FOLD_COUNT = 5
_SEED = 0


def split_folds(
    labels: Sequence[str], group_keys: Iterable[Hashable], fold_count: int = DEFAULT_FOLD_COUNT
) -> list[tuple[Integers, Integers]]:
    """Return the training indices and the test indices of each fold.

    Examples with equal `group_keys` are in one fold, since a duplicate in training leaks the
    label. Groups are shuffled and assigned round-robin by label, so rare labels are stratified too.

    >>> sorted(test.tolist() for _, test in split_folds("aaab", ["x", "y", "x", "z"], 3))
    [[0, 2], [1], [3]]
    """
    first_indices: dict[Hashable, int] = {}
    group_indices = [first_indices.setdefault(key, index) for index, key in enumerate(group_keys)]
    group_count = len(first_indices)
    if len(set(labels)) < 2:
        raise InputError("there is only one label, and evaluation needs two or more")
    if not 2 <= fold_count <= group_count:
        raise InputError(f"cannot make {fold_count} folds of {group_count} distinct examples")
    shuffled = np.random.RandomState(_SEED).permutation(list(first_indices.values())).tolist()
    fold_indices = np.empty(len(labels), np.intp)
    fold_indices[sorted(shuffled, key=labels.__getitem__)] = np.arange(group_count) % fold_count
    fold_indices = fold_indices[group_indices]
    return [
        (np.flatnonzero(fold_indices != fold), np.flatnonzero(fold_indices == fold))
        for fold in range(fold_count)
    ]
