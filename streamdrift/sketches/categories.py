"""Bins for a categorical feature: one for each of the reference's commonest categories."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np

from streamdrift.records.labels import Labels
from streamdrift.sketches.bins import MISSING, Bins

MOST_CATEGORIES = 250

UNSEEN = 0
OTHER = 1
FIRST_CATEGORY = 2

_DIGITS = re.compile(r"(\d+)")


@dataclass(frozen=True)
class Categories:
    names: tuple[str, ...]
    """By falling share of the reference."""
    pooled: int
    """How many rarer ones share the bin `OTHER`. If any do, new values cannot be told from them."""
    marginal: int
    """How many of the last names would have been left out with one row fewer."""

    @classmethod
    def fit(cls, values: Labels, most: int = MOST_CATEGORIES, fewest_rows: int = 1) -> Self:
        counts = values.to_series().drop_nulls().rename("name").value_counts(name="rows")
        ranked = counts.sort("rows", "name", descending=[True, False]).head(most + 1).rows()
        kept = [(name, rows) for name, rows in ranked[:most] if rows >= fewest_rows]
        rival, rival_rows = ranked[len(kept)] if len(kept) < len(ranked) else ("", 0)
        marginal = sum((1 - rows, name) >= (-rival_rows, rival) for name, rows in kept)
        return cls(tuple(name for name, _ in kept), len(counts) - len(kept), marginal)

    @property
    def stranger(self) -> int:
        """The bin of a value that has none of its own."""
        return OTHER if self.pooled else UNSEEN

    @property
    def order(self) -> list[int]:
        """The bins by name, with codes in their numeric order, and then those of strangers.

        An order by share would favour the categories that were lucky in the reference, and every
        later window would seem to have moved away from them.
        """

        def key(at: int) -> list[str]:
            return [
                part.zfill(20) if part.isdigit() else part for part in _DIGITS.split(self.names[at])
            ]

        by_name = sorted(range(len(self.names)), key=key)
        return [*(FIRST_CATEGORY + at for at in by_name), OTHER, UNSEEN]

    @property
    def size(self) -> int:
        """The number of bins in use."""
        return FIRST_CATEGORY + len(self.names)

    def place(self, values: Labels) -> Bins:
        bins = bytes(map(self._bins.get, values.texts, repeat(self.stranger)))
        return np.frombuffer(bins, np.uint8).take(values.codes)

    @cached_property
    def _bins(self) -> dict[str | None, int]:
        return {None: MISSING, **{name: at for at, name in enumerate(self.names, FIRST_CATEGORY)}}
