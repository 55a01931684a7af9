"""The ids of a few rows in each bin of each embedding: a bottom-k sample, so it merges."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from streamdrift.sketches.bins import BINS, MISSING, Bins
from streamdrift.sketches.sample import Keys, smallest_keys

Example = tuple[int, int, str]
"""`BINS` × its feature plus its bin, its row's key, and its row's id."""

_PER_BIN = 3


def sample_examples(feature: int, bins: Bins, keys: Keys, ids: pl.Series) -> list[Example]:
    rows = pl.DataFrame({"bin": bins.astype(np.int64) + feature * BINS, "key": keys, "id": ids})
    rows = rows.filter(bins != MISSING).drop_nulls().unique().sort("bin", "key", "id")
    return rows.group_by("bin").head(_PER_BIN).rows()


def merge_examples(examples: Iterable[Example]) -> tuple[Example, ...]:
    return smallest_keys(examples, _PER_BIN)


def examples_in(examples: Sequence[Example], feature: int, bins: Sequence[int]) -> list[str]:
    """Return the distinct ids in some of a feature's bins, in the order of those bins."""
    wanted = (feature * BINS + at for at in bins)
    return list(dict.fromkeys(id for at in wanted for place, _, id in examples if place == at))
