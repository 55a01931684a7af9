"""How a summary keys its segments, and how it bounds those that the reference lacks.

Of the new segments in some rows, the first few by name are kept apart and the rest are pooled. A
name that is among the first of a whole window is among the first of any part that has it, so the
result does not depend on how the rows were batched.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

V = TypeVar("V")

SegmentKey = int | str
"""A segment's place in the reference, or the name of one that the reference lacks."""

POOLED = "(other)"
POOLED_NEW = "(other new)"
MAX_NAME = 80  # Characters. Longer names of new segments are cut.

_MAX_NEW = 8  # Far more than the versions of a model that serve at once.
_MAX_NEW_HISTOGRAMS = 2_000  # New segments times features, which bounds a summary's size.


def judged_as(key: SegmentKey) -> SegmentKey:
    """Return the key of a segment's tests. All that the reference lacks have the same."""
    return POOLED_NEW if isinstance(key, str) else key


def kept_apart(names: Iterable[str], features: int) -> list[str]:
    """Return those of some new segments' names that do not go into `POOLED_NEW`."""
    limit = max(min(_MAX_NEW, _MAX_NEW_HISTOGRAMS // features - 1), 0)
    return sorted(set(names) - {POOLED, POOLED_NEW})[:limit]


def by_segment(
    mappings: Sequence[Mapping[SegmentKey, V]], features: int
) -> dict[SegmentKey, list[V]]:
    """Gather the values that add up to each segment's: the reference's first, and the pool last."""
    keys = {key for mapping in mappings for key in mapping}
    known = sorted(key for key in keys if isinstance(key, int))
    apart = kept_apart((key for key in keys if isinstance(key, str)), features)
    order: list[SegmentKey] = [*known, *apart, POOLED_NEW]
    grouped: dict[SegmentKey, list[V]] = {key: [] for key in order}
    for mapping in mappings:
        for key, value in mapping.items():
            grouped.get(key, grouped[POOLED_NEW]).append(value)
    return {key: values for key, values in grouped.items() if values}
