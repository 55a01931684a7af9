"""The category in which a finding's change is concentrated, if there is one.

A window's sample is compared with the reference's, category by category, so a mere change in the
mix of categories shows in none. A category's *evidence* is the triangular discrimination
Σ (seen − expected)² / (seen + expected) over the cells of the finding's features, less what chance
gives. A change that strikes all rows alike gives each category evidence in proportion to its rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamdrift.detectors.base import Context
from streamdrift.records.batch import Floats, Ints
from streamdrift.records.measures import Finding, Slice
from streamdrift.sketches.bins import BINS, MISSING, Bins
from streamdrift.sketches.categories import FIRST_CATEGORY
from streamdrift.sketches.cells import coarsen
from streamdrift.sketches.sample import RowSample

_CELLS, _PAIR_CELLS = 12, 6
_MAX_CATEGORICAL = 32  # Of a wide monitor's, those with the fewest categories are tried.
_MIN_USUAL_ROWS = 20  # Of a category in the reference's sample.
_MAX_NAME = 80
_OF_WHOLE_ROWS = ("noise", "reconstruction")
# Chosen on the streams of `benchmarks/rows.py`, as round numbers that even changes seldom reach.
_MIN_EVIDENCE = 12.0
_MIN_CONTRAST = 4.0  # A row of the slice has so many times the evidence of any other, on average.
_MOSTLY = 3.0  # In the cells where it grew, it gained so many times the rows that all others did,
_MIN_Z = 5.0  # and a larger share than they did by so many standard errors.


class _Usual(NamedTuple):
    places: Ints
    """Each bin's row in `shares`. Categories that cannot be named share the last."""
    shares: Floats
    rows: Floats


class SliceFinder:
    def __init__(self, context: Context) -> None:
        """Nothing is worked out until a window has a finding."""
        self._context, self._schema = context, context.encoder.schema
        known = context.encoder.binning.categorical
        self._categorical = sorted(known, key=lambda at: known[at].size)[:_MAX_CATEGORICAL]
        self._usual = lru_cache(maxsize=256)(self._tabulate_reference)
        self._grid = lru_cache(maxsize=2)(self._cut)

    def name(self, finding: Finding, features: Sequence[int], sample: RowSample) -> Finding:
        """Return the finding with its slice, or as it is. `features` are its features' numbers."""
        if (
            finding.segment is not None
            or finding.kind in _OF_WHOLE_ROWS
            or not 0 < len(features) <= 2
        ):
            return finding
        best, focus = (0.0, 0, 0), self._focus(finding.kind, features[0], sample)
        for by in self._categorical:
            # A change in how a number goes with a category is one of that number in some category.
            if own := tuple(at for at in features if at != by):
                evidence, category = self._concentration(own, by, focus, sample)
                best = max(best, (evidence, by, category))
        _, by, category = best
        if not category:
            return finding
        found = Slice(self._schema.names[by], self._context.histograms.category(by, category))
        where = f", mostly where {found.feature} is {found.value[:_MAX_NAME]!r}"
        return replace(finding, slice=found, message=finding.message + where)

    def _focus(self, kind: str, feature: int, sample: RowSample) -> int | None:
        """Return the one bin that a finding is about, so that the others' wander cannot hide it."""
        if kind not in ("zeros", "frozen"):
            return MISSING if kind == "missing" else None
        usual = self._context.baseline.sketch.counts[feature]
        seen = np.bincount(sample.bins[feature], minlength=BINS)
        return int((seen / seen.sum() - usual / usual.sum())[:MISSING].argmax())

    def _concentration(
        self, features: tuple[int, ...], by: int, focus: int | None, sample: RowSample
    ) -> tuple[float, int]:
        """Return the evidence and the bin of a category that holds the change, or zeros."""
        usual = self._usual(features, by, focus)
        # Each distinct row counts once, since its repeats are no further evidence.
        seen = self._tabulate(sample.bins, features, usual.places[sample.bins[by]], focus)
        seen = np.pad(seen, ((0, len(usual.rows) - len(seen)), (0, 0)))
        rows = seen.sum(axis=1, keepdims=True)
        expected = rows * usual.shares
        # The reference's shares come from a sample too.
        noise = expected * (1 + rows / usual.rows[:, None])
        evidence = _evidence(seen, expected, noise)
        at = int(evidence[:-1].argmax()) if len(evidence) > 1 else None
        if at is None or evidence[at] < _MIN_EVIDENCE or rows[at] == rows.sum():
            return 0.0, 0
        seen, expected, noise, rows = (
            np.array([each[at], each.sum(axis=0) - each[at]])
            for each in (seen, expected, noise, rows)
        )
        size, rest = rows[:, 0]
        # Small changes show only when categories are pooled, and opposite ones only when not.
        others = max(_evidence(seen, expected, noise)[1], evidence.sum() - evidence[at])
        grown = seen[0] > expected[0]
        excess = (seen - expected)[:, grown].sum(axis=1).clip(0)
        share = (seen[:, grown].sum() + 1) / (size + rest + 2)
        error = np.sqrt(share * (1 - share) * (1 / size + 1 / rest + 1 / usual.rows[at]))
        concentrated = (
            evidence[at] / size >= _MIN_CONTRAST * others / rest
            and excess[0] >= _MOSTLY * excess[1]
            and excess[0] / size - excess[1] / rest >= _MIN_Z * error
        )
        return (evidence[at], int(np.argmax(usual.places == at))) if concentrated else (0.0, 0)

    def _tabulate_reference(self, features: tuple[int, ...], by: int, focus: int | None) -> _Usual:
        sample = self._context.baseline.sample
        counts = np.bincount(sample[by], minlength=BINS)[FIRST_CATEGORY:MISSING]
        named = FIRST_CATEGORY + np.flatnonzero(counts >= _MIN_USUAL_ROWS)
        places = np.full(BINS, len(named))
        places[named] = np.arange(len(named))
        table = self._tabulate(sample, features, places[sample[by]], focus)
        table = np.pad(table, ((0, len(named) + 1 - len(table)), (0, 0)))
        # One row that is spread like all the others stands in for those that a category lacks.
        table += table.sum(axis=0) / table.sum()
        rows = table.sum(axis=1)
        return _Usual(places, table / rows[:, None], rows)

    def _tabulate(
        self, bins: Bins, features: Sequence[int], places: Ints, focus: int | None
    ) -> Floats:
        """Count the rows by their category's place and their cell."""
        cells, width = places, 1
        for feature in features:
            grid = self._grid(_CELLS if len(features) == 1 else _PAIR_CELLS)[feature]
            grid = grid if focus is None else np.arange(BINS) == focus
            side = int(grid.max()) + 1
            cells, width = cells * side + grid.take(bins[feature]), width * side
        table = np.bincount(cells, minlength=(int(places.max()) + 1) * width)
        return table.reshape(-1, width).astype(np.float64)

    def _cut(self, cells: int) -> Bins:
        """Cut as `coarsen` does, with a further cell for numbers that the reference never had."""
        counts, numeric = self._context.baseline.sketch.counts, self._schema.select("numeric")
        grid = coarsen(counts, self._schema, cells)
        grid[numeric, :MISSING][counts[numeric, :MISSING] == 0] = cells + 1
        return grid


def _evidence(seen: Floats, expected: Floats, noise: Floats) -> Floats:
    """`noise` is the variance of each difference if nothing has changed."""
    terms = (np.square(seen - expected) - noise) / (seen - expected + 2 * noise + 1)
    evidence: Floats = terms.sum(axis=1)
    return evidence
