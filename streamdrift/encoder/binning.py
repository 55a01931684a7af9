"""Every feature's bins, and the segment that each row belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from streamdrift.encoder.regions import FAULTS_PART, Regions, sums_part
from streamdrift.records.batch import Batch, Flags, Floats, Ints
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import Bins, midranks, present_shares
from streamdrift.sketches.categories import FIRST_CATEGORY, UNSEEN, Categories
from streamdrift.sketches.cells import group
from streamdrift.sketches.numbers import NumericBins
from streamdrift.sketches.sample import Keys, row_keys, scramble
from streamdrift.sketches.segments import MAX_NAME, POOLED, POOLED_NEW, SegmentKey, kept_apart
from streamdrift.sketches.summary import Parts


class BinnedRows(NamedTuple):
    """Rows as bin indexes, with the sums that keep the numbers' mean and deviation exact."""

    bins: Bins
    keys: Keys
    sums: Floats
    """The sum of the values in each bin of each numeric feature."""
    squares: Floats
    """Each numeric feature's squared deviations from the reference's mean."""
    embeddings: Parts
    """The parts of a summary that only embeddings have."""


@dataclass(frozen=True)
class Binning:
    schema: FeatureSchema
    numbers: NumericBins
    categories: tuple[Categories, ...]
    deviations: Floats | None = None
    """Each number's robust deviation. None until the bins have been given room for rounding."""
    regions: tuple[Regions, ...] = ()

    @classmethod
    def fit(cls, schema: FeatureSchema, batch: Batch, regions: Sequence[Regions] = ()) -> Self:
        categories = tuple(map(Categories.fit, batch.categorical))
        return cls(schema, NumericBins.fit(batch.numeric), categories, regions=tuple(regions))

    @property
    def categorical(self) -> dict[int, Categories]:
        """The bins of each categorical feature, by its number in the schema."""
        return dict(zip(self.schema.features("categorical"), self.categories, strict=True))

    @property
    def embeddings(self) -> dict[int, Regions]:
        """The bins of each embedding, by its number in the schema."""
        return dict(zip(self.schema.features("embedding"), self.regions, strict=True))

    def screen(self, batch: Batch) -> Batch:
        """Return the same rows, with each embedding's faults flagged as invalid.

        A vector that is too long is cut, since it would make all the others take as much room.
        """
        if not self.regions or not (faults := self._faults(batch).any(axis=1)).any():
            return batch
        shape = len(self.schema), len(batch)
        invalid = np.zeros(shape, bool) if batch.invalid is None else batch.invalid.copy()
        invalid[self.schema.select("embedding")] = faults
        embeddings = tuple(
            replace(column, vectors=column.at_width(regions.width))
            for column, regions in zip(batch.embeddings, self.regions, strict=True)
        )
        return replace(batch, invalid=invalid, embeddings=embeddings)

    def place(self, batch: Batch, sets: Sequence[Flags] = ()) -> BinnedRows:
        """A fit gives each embedding's `sets` of prototypes for its own rows."""
        bins = np.empty((len(self.schema), len(batch)), np.uint8)
        sums, squares = self.numbers.place(batch.numeric, bins[self.schema.select("numeric")])
        for (at, known), values in zip(self.categorical.items(), batch.categorical, strict=True):
            bins[at] = known.place(values)
        position = batch.time if batch.place is None else batch.place
        parts: dict[str, Any] = (
            {FAULTS_PART: self._faults(batch).sum(axis=2)} if self.regions else {}
        )
        for slot, (at, regions) in enumerate(self.embeddings.items()):
            column = batch.embeddings[slot]
            # With its time or place in the hash, a repeated vector is held to both sets in turn.
            # With the vector in it, rows that only share a time and a bin are no duplicates.
            position = column.checksums().view(np.int64) + (0 if position is None else position)
            own = sets[slot] if sets else scramble(position.view(np.uint64)) % 2 == 1
            parts[sums_part(slot)] = regions.place(column, own, bins[at])
        return BinnedRows(bins, row_keys(bins, position, batch.score), sums, squares, parts)

    def _faults(self, batch: Batch) -> Flags:
        pairs = zip(batch.embeddings, self.regions, strict=True)
        return np.array([column.faults(regions.dimensions) for column, regions in pairs])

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
            if len(new):
                names = values[new].to_series().str.slice(0, MAX_NAME)
                apart = kept_apart(names.unique(), features)
                members |= {name: new[(names == name).to_numpy()] for name in apart}
                members[POOLED_NEW] = new[~names.is_in(apart).to_numpy()]
        return {key: rows for key, rows in members.items() if len(rows)}

    def place(self, values: CategoricalColumn) -> Bins:
        # The subtraction wraps `UNSEEN` and `OTHER` round to 254 and 255, so they are clipped too.
        named: Bins = self.categories.place(values) - np.uint8(FIRST_CATEGORY)
        return named.clip(0, len(self.categories.names))
