"""Every feature's bins, and the segment that each row belongs to."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streamdrift.records.batch import Batch, Floats, Ints
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import Bins, midranks, present_shares
from streamdrift.sketches.categories import FIRST_CATEGORY, UNSEEN, Categories
from streamdrift.sketches.cells import group
from streamdrift.sketches.numbers import NumericBins
from streamdrift.sketches.sample import Keys, row_keys
from streamdrift.sketches.segments import MAX_NAME, POOLED, POOLED_NEW, SegmentKey, kept_apart


class BinnedRows(NamedTuple):
    """Rows as bin indexes, with the sums that keep the numbers' mean and deviation exact."""

    bins: Bins
    keys: Keys
    sums: Floats
    """The sum of the values in each bin of each numeric feature."""
    squares: Floats
    """Each numeric feature's squared deviations from the reference's mean."""


@dataclass(frozen=True)
class Binning:
    schema: FeatureSchema
    numbers: NumericBins
    categories: tuple[Categories, ...]
    deviations: Floats | None = None
    """Each number's robust deviation. None until the bins have been given room for rounding."""

    @classmethod
    def fit(cls, schema: FeatureSchema, batch: Batch) -> Self:
        categories = tuple(map(Categories.fit, batch.categorical))
        return cls(schema, NumericBins.fit(batch.numeric), categories)

    @property
    def categorical(self) -> dict[int, Categories]:
        """The bins of each categorical feature, by its number in the schema."""
        return dict(zip(self.schema.features("categorical"), self.categories, strict=True))

    def place(self, batch: Batch) -> BinnedRows:
        bins = np.empty((len(self.schema), len(batch)), np.uint8)
        sums, squares = self.numbers.place(batch.numeric, bins[self.schema.select("numeric")])
        for (at, known), values in zip(self.categorical.items(), batch.categorical, strict=True):
            bins[at] = known.place(values)
        position = batch.time if batch.place is None else batch.place
        return BinnedRows(bins, row_keys(bins, position, batch.score), sums, squares)

    def midranks(self, counts: Ints) -> Floats:
        """Return each bin's midrank, with categories in the order of their names."""
        shares = present_shares(counts)
        ranks = midranks(shares)
        for feature, categories in self.categorical.items():
            ranks[feature, categories.order] = midranks(shares[feature, categories.order])
        return ranks


@dataclass(frozen=True)
class Segmentation:
    """The segments that are judged apart. Rare and missing values share one more."""

    categories: Categories
    known: Categories | None = None
    """All the reference's values, which tell a new one from a rare one. Release 0.1.0 had none."""

    def name(self, key: SegmentKey) -> str:
        return key if isinstance(key, str) else (*self.categories.names, POOLED)[key]

    def split(self, values: CategoricalColumn, features: int) -> dict[SegmentKey, Ints]:
        """Return the rows of each segment that has any, those that the reference lacks included."""
        members: dict[SegmentKey, Ints] = dict(enumerate(group(self.place(values))))
        pooled = members.get(last := len(self.categories.names))
        if self.known is not None and pooled is not None:
            is_new = self.known.place(values[pooled]) == UNSEEN
            members[last], new = pooled[~is_new], pooled[is_new]
            names = values[new].to_series().str.slice(0, MAX_NAME)
            apart = kept_apart(names.unique(), features)
            members |= {name: new[(names == name).to_numpy()] for name in apart}
            members[POOLED_NEW] = new[~names.is_in(apart).to_numpy()]
        return {key: rows for key, rows in members.items() if len(rows)}

    def place(self, values: CategoricalColumn) -> Bins:
        # The subtraction wraps `UNSEEN` and `OTHER` round to 254 and 255, so they are clipped too.
        named: Bins = self.categories.place(values) - np.uint8(FIRST_CATEGORY)
        return named.clip(0, len(self.categories.names))
