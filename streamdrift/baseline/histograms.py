"""Features' histograms, made short enough for people to read and for distances to be steady."""

from collections.abc import Sequence

import numpy as np

from streamdrift.encoder.binning import Binning
from streamdrift.metrics.base import Comparison, Metric, ratio
from streamdrift.metrics.histogram import Histogram
from streamdrift.records.batch import Floats, Ints
from streamdrift.schema import FeatureKind
from streamdrift.sketches.bins import MISSING, Bins
from streamdrift.sketches.categories import FIRST_CATEGORY, OTHER, UNSEEN, Categories
from streamdrift.sketches.cells import BinMerger, coarsen
from streamdrift.sketches.numbers import NUMERIC_BINS
from streamdrift.sketches.regions import group_names, name_bins, region_groups
from streamdrift.sketches.summary import Parts
from streamdrift.wording import figures

GROUPS = 16


class Histograms:
    """The reference's histograms, whose bins are merged into at most `GROUPS` groups."""

    def __init__(self, binning: Binning, counts: Ints, totals: Parts) -> None:
        schema = self.schema = binning.schema
        self._numbers, self._categories = binning.numbers, binning.categorical
        self._counts, self._sums = counts, totals["sums"]
        groups = self.groups = coarsen(counts, schema, GROUPS)
        self._regions = binning.embeddings
        self.sizes = [self._group(at) for at in range(len(schema))]
        groups[:, MISSING] = GROUPS
        self._groups = BinMerger(groups)

        # Bins that are empty in the reference form a group of their own. Otherwise a window with
        # no value in common with the reference would not be at the largest distance from it.
        numeric = schema.select("numeric"), slice(NUMERIC_BINS)
        self._coarse = BinMerger(np.where(counts[numeric] > 0, groups[numeric], np.uint8(GROUPS)))
        self._edges = np.pad(
            self._numbers.edges, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf)
        )
        self._width = max((categories.size for categories in binning.categories), default=0)
        self.reference = {
            kind: self._split(kind, counts, totals, np.empty((2, 0)))
            for kind in dict.fromkeys(schema.kinds)
        }
        """The reference's fine histograms, for each kind of feature that it has."""
        self._shares = {
            kind: self._coarse_shares(kind, each) for kind, each in self.reference.items()
        }

    def _group(self, feature: int) -> int:
        """Settle a feature's groups, and return how many it has."""
        groups = self.groups[feature]
        if feature in self._categories:
            return _group_categories(groups, self._categories[feature])
        if feature in self._regions:
            groups[:] = region_groups(len(self._regions[feature]))
            return int(groups.max()) + 1
        return _group_numbers(groups, self._counts[feature])

    def merge(self, values: Ints | Floats) -> Floats:
        """Add up a value per bin within each group. Missing values are left out."""
        return self._groups.merge(values)[..., :GROUPS]

    def measure(self, metrics: Sequence[Metric[Comparison]], counts: Ints, parts: Parts) -> Floats:
        """Return (windows, features, metrics) values, with NaN where a metric does not apply."""
        values = np.full((*counts.shape[:2], len(metrics)), np.nan)
        rows = counts[:, :1].sum(axis=-1, dtype=np.float64)
        rates = ratio(np.array([counts[..., MISSING], parts["invalid"]]), rows)
        for kind, reference in self.reference.items():
            window = self._split(kind, counts, parts, rates)
            shares = self._shares[kind], self._coarse_shares(kind, window)
            data, of_kind = Comparison(kind, reference, window, *shares), self.schema.select(kind)
            for at, metric in enumerate(metrics):
                if kind in metric.applies_to:
                    values[:, of_kind, at] = data[metric]
        return values

    def _split(self, kind: FeatureKind, counts: Ints, parts: Parts, rates: Floats) -> Histogram:
        """Pick out the features of one kind. `rates` holds the missing and the invalid rates."""
        of_kind, numbers = self.schema.select(kind), self._numbers
        missing, invalid = rates[0, ..., of_kind], rates[1, ..., of_kind]
        if kind == "categorical":
            return Histogram(counts[..., of_kind, : self._width], missing, invalid)
        if kind == "embedding":
            return Histogram(self.merge(counts)[..., of_kind, :].astype(np.int64), missing, invalid)
        values = parts["sums"], parts["squares"], numbers.mean, self._edges, numbers.atom
        return Histogram(counts[..., of_kind, :NUMERIC_BINS], missing, invalid, *values)

    def _coarse_shares(self, kind: FeatureKind, histogram: Histogram) -> Floats:
        if kind != "numeric":
            return histogram.shares
        return self._coarse.merge(histogram.counts) / histogram.rows

    def edges(self, feature: int, groups: Bins) -> list[float]:
        """Return the bounds of a numeric feature's groups that hold rows of the reference."""
        filled, starts = self._runs(feature, groups)
        numbers, slot = self._numbers, self.schema.slot(feature)
        edges = numbers.edges[slot]
        inner = (edges[filled[starts[1:] - 1]] + edges[filled[starts[1:]] - 1]) / 2
        return [float(numbers.low[slot]), *inner.tolist(), float(numbers.high[slot])]

    def labels(self, feature: int, groups: Bins) -> list[str]:
        """Name those of a feature's groups that hold rows of the reference, in order."""
        filled, starts = self._runs(feature, groups)
        members = np.split(filled, starts[1:])
        if self.schema.kinds[feature] == "categorical":
            return [
                self.category(feature, bins[0]) + f" and {len(bins) - 1} more" * (len(bins) > 1)
                for bins in members
            ]
        if feature in self._regions:
            return [name_bins(bins[0], bins[-1]) for bins in members]
        edges = figures(*self.edges(feature, groups))
        return [
            self.point(feature, bins) or f"{low} to {high}"
            for bins, low, high in zip(members, edges, edges[1:], strict=False)
        ]

    def categories(self, feature: int) -> list[str]:
        """Name all the groups of a categorical feature or an embedding."""
        if feature in self._regions:
            return group_names(len(self._regions[feature]))
        named = range(FIRST_CATEGORY, FIRST_CATEGORY + int(self.groups[feature, OTHER]))
        rest = [OTHER, UNSEEN][len(named) - self.sizes[feature] :]
        return [self.category(feature, at) for at in (*named, *rest)]

    def category(self, feature: int, at: int) -> str:
        return ("(unseen)", "(other)", *self._categories[feature].names)[at]

    def point(self, feature: int, bins: Sequence[int] | Ints) -> str | None:
        """Return the value of a numeric feature's bins, if they are a single point mass."""
        slot = self.schema.slot(feature)
        if len(bins) != 1 or not self._numbers.atom[slot, bins[0]]:
            return None
        return f"{self._sums[slot, bins[0]] / self._counts[feature, bins[0]]:.7g}"

    def _runs(self, feature: int, groups: Bins) -> tuple[Ints, Ints]:
        """Return the bins that hold rows of the reference by group, and where each group starts."""
        filled = np.flatnonzero(self._counts[feature, :MISSING])
        filled = filled[groups[filled].argsort(kind="stable")]
        return filled, np.unique(groups[filled], return_index=True)[1]


def _group_numbers(groups: Bins, counts: Ints) -> int:
    """Renumber quantile groups so that none is empty, and return how many there are."""
    filled = counts[:MISSING] > 0
    filled[0] |= not filled.any()  # An accepted baseline may lack the feature in every row.
    merged = np.unique(groups[:MISSING][filled], return_inverse=True)[1]
    if len(merged) <= GROUPS:
        merged = np.arange(len(merged))
    groups[:MISSING] = merged[np.maximum(filled.cumsum() - 1, 0)]
    return int(merged[-1]) + 1


def _group_categories(groups: Bins, categories: Categories) -> int:
    """Group the commonest categories singly, then any others, then the unseen. Return the count."""
    named = min(len(categories.names), GROUPS - 2)
    groups[:] = named
    groups[FIRST_CATEGORY:][:named] = range(named)
    groups[UNSEEN] = named + (named < len(categories.names))
    return int(groups[UNSEEN]) + 1
