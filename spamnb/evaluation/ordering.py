"""The order in which online evaluation meets the samples."""

from collections import defaultdict
from collections.abc import Sequence

from spamnb.evaluation.samples import Sample
from spamnb.models.examples import interleave_groups

# A label has begun once this fraction of it has arrived. A few forged dates then do not count.
_ONSET_QUANTILE = 0.1


def is_dated(samples: Sequence[Sample]) -> bool:
    """Return whether most of `samples` have a date, and these dates give an order."""
    return 2 * len({sample.timestamp for sample in samples} - {None}) > len(samples)


def sort_by_date(samples: Sequence[Sample]) -> list[int]:
    """Return indices, oldest first. Missing and equal dates are spread evenly, label by label."""
    order = interleave_groups([sample.label for sample in samples])
    dated_indices = [index for index in order if samples[index].timestamp is not None]
    oldest_first = iter(sorted(dated_indices, key=lambda index: samples[index].timestamp or 0))
    return [index if samples[index].timestamp is None else next(oldest_first) for index in order]


def interleave_labels(samples: Sequence[Sample], order: Sequence[int]) -> list[int]:
    """Spread each label evenly through `order`, keeping its own sequence."""
    return [order[i] for i in interleave_groups([samples[index].label for index in order])]


def are_labels_consecutive(samples: Sequence[Sample], order: Sequence[int]) -> bool:
    """Return whether some label is mostly over before another has begun."""
    positions_by_label: defaultdict[str, list[int]] = defaultdict(list)
    for position, index in enumerate(order):
        positions_by_label[samples[index].label].append(position)
    sequences = positions_by_label.values()
    latest_onset = max(positions[int(_ONSET_QUANTILE * len(positions))] for positions in sequences)
    return latest_onset > min(positions[len(positions) * 2 // 3] for positions in sequences)
