"""Each feature's part of the directional effect: its Shapley value under the surrogate.

A feature is *moved* by giving each of a sample of the reference's rows the value that has the same
rank in the window. Its histogram is then the window's, and it relates to the other features as it
did in the reference. Each row moves its features one after another, in a random order of its own.
A feature's part is the mean change in the implied target at its turn.

So a feature that did not move gets nothing, and neither does one that the surrogate leaves out.
A change in how the features relate, or in the model, is left to the remainder.
"""

import numpy as np

from streamdrift.encoder.surrogate import Surrogate
from streamdrift.records.batch import Floats, Ints
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import BINS, Bins
from streamdrift.sketches.cells import look_up

# The sample's rows times the features, which takes about 0.2 ms a window. Even the fewest rows keep
# the sampling error of a part to a few percent of it.
_VALUES = 8_192
_MIN_ROWS, _MAX_ROWS = 512, 2_048


class EffectAttribution:
    def __init__(
        self, schema: FeatureSchema, surrogate: Surrogate, counts: Ints, sample: Bins
    ) -> None:
        """`counts` holds the reference's histograms, and `sample` the bins of some of its rows."""
        self._surrogate, features = surrogate, surrogate.features
        if not len(features):
            return
        rows = self._rows = int(np.clip(_VALUES // len(features), _MIN_ROWS, _MAX_ROWS))
        # Categories have no order of their own, so they are ranked by their effect.
        numeric = np.array([schema.kinds[at] == "numeric" for at in features])[:, None]
        keys = np.where(numeric, np.arange(BINS), surrogate.effects)
        self._order = keys.argsort(axis=1, kind="stable").astype(np.uint8)
        rng, bins = np.random.default_rng(0), sample[features].take(range(rows), 1, mode="wrap")
        untied = look_up(self._order.argsort(axis=1), bins) + rng.random(bins.shape)
        self._ranks = untied.argsort(axis=1).argsort(axis=1) + rows * np.arange(len(bins))[:, None]
        before = self._move(counts)
        self._effects, self._index = look_up(surrogate.effects, before), surrogate.index(before)
        self._implied = surrogate.implied(self._index)[None]

        turns = rng.random(bins.shape).argsort(axis=0)
        turn = turns.argsort(axis=0)
        self._in_turn, self._by_feature = (t * rows + np.arange(rows) for t in (turns, turn))
        first, second = surrogate.cells(before)
        self._leads = np.less(*turn[surrogate.pairs.T])
        self._start = surrogate.tables.take(first + second)
        self._waiting = np.where(self._leads, second, first)
        self._members = np.eye(len(features), dtype=np.float32)[:, surrogate.pairs.T.ravel()]

    def split(self, counts: Ints) -> Floats:
        """Return each feature's part, given the histograms of a window that has rows."""
        surrogate, parts = self._surrogate, np.zeros(len(counts))
        if not len(surrogate.features):
            return parts
        after = self._move(counts)
        changes = look_up(surrogate.effects, after) - self._effects
        if len(surrogate.pairs):
            # Whichever of a pair moves first takes the table to `between`, and the other to `end`.
            first, second = surrogate.cells(after)
            end = surrogate.tables.take(first + second)
            between = surrogate.tables.take(self._waiting + np.where(self._leads, first, second))
            own = np.where(self._leads, between - self._start, end - between)
            changes += self._members @ np.vstack([own, end - self._start - own])
        path = surrogate.implied(self._index + changes.take(self._in_turn).cumsum(axis=0))
        gains = np.diff(path, axis=0, prepend=self._implied)
        parts[surrogate.features] = gains.take(self._by_feature).mean(axis=1)
        return parts

    def _move(self, counts: Ints) -> Bins:
        """Return the sample's bins, with each feature's histogram made that of `counts`."""
        below = np.take_along_axis(counts[self._surrogate.features], self._order, 1).cumsum(axis=1)
        below = (2 * self._rows * below + below[:, -1:]) // (2 * below[:, -1:])
        ascending = self._order.ravel().repeat(np.diff(below, axis=1, prepend=0).ravel())
        return ascending.take(self._ranks)
