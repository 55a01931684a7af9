"""Which of a window's rows best show an incident's findings."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from streamdrift.alerts.causes import causes_of, is_vague
from streamdrift.alerts.incidents import DECISIVE_STRENGTH
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Input
from streamdrift.detectors.model import GIVEN_FEATURES, KINDS, PERFORMANCE
from streamdrift.examples.density_ratio import RatioEstimator, cell_ratios
from streamdrift.records.batch import Batch, Flags, Floats, Ints
from streamdrift.records.measures import Finding
from streamdrift.reference import Reference
from streamdrift.sketches.bins import MISSING, Bins
from streamdrift.sketches.categories import UNSEEN
from streamdrift.sketches.segments import SegmentKey

_MAX_FEATURES = 4  # Of one finding. Each takes a regression.
# So that normal rows fill no list, a row needs this part of the log ratio of its finding's best,
# and a finding's best this part of the best of all. On flights, struck rows reach about 6, and
# those that only the season has moved stay under 3.
_MIN_OF_BEST_ROW, _MIN_OF_BEST_FINDING = 0.6, 0.5
_ALIKE = 1.2  # Log ratios that are closer than this cannot be told apart in a small window.
_CERTAIN = 6.0  # A higher log ratio says no more.
_BEST_ROWS = 10  # The best is their mean, since the very best owes much to chance.
_MIN_SHOWN = 3


class Choice(NamedTuple):
    row: int
    why: str
    expected: dict[str, float]
    """What the other features imply of the numbers at fault."""


class _Ranking(NamedTuple):
    rows: Ints
    """The most telling first."""
    log: Floats
    """How much commoner each is than in the reference, as a logarithm from 0 to `_CERTAIN`."""
    expected: dict[int, Floats]
    """What other features imply of some numbers, for each of `rows`."""


def telling(findings: Sequence[Finding]) -> list[Finding]:
    """Leave out the findings that are likely a consequence of another."""
    specific = [each for each in findings if not is_vague(each)] or list(findings)
    own = [each for each in specific if each.kind not in KINDS]
    clear = any((each.strength or np.inf) >= DECISIVE_STRENGTH for each in own)
    kept: list[Finding] = []
    for finding in own if clear else specific:
        known = [cause for each in kept for cause in causes_of(each)]
        if not any(it.accounts_for(cause) for cause in causes_of(finding) for it in known):
            kept.append(finding)
    return kept


class Ranker:
    def __init__(self, source: Input, reference: Reference, batch: Batch) -> None:
        self._source, self._encoder, self._baseline = source, reference.encoder, reference.baseline
        self._schema, self._task = self._encoder.schema, self._encoder.task
        self._batch = self._task.screen(self._encoder.binning.screen(batch))[0]
        self._bins = self._encoder.binning.place(self._batch).bins
        self._estimator = RatioEstimator(self._encoder, self._baseline)

    def choose(self, findings: Sequence[Finding], limit: int) -> list[Choice]:
        """Return up to `limit` rows. The findings that have telling rows take turns."""
        rankings = [(each, found) for each in findings if (found := self._rank(each))]
        best = max((found.log.max() for _, found in rankings), default=0.0)
        turns = []
        for finding, found in rankings:
            if found.log.max() >= _MIN_OF_BEST_FINDING * best:
                own = np.sort(found.log)[-_BEST_ROWS:].mean()
                shown = found.log >= min(_MIN_OF_BEST_ROW * own, own - _ALIKE)
                shown[:_MIN_SHOWN] = True
                turns.append([(finding, found, at) for at in np.flatnonzero(shown)[:limit]])
        chosen: dict[int, Choice] = {}
        for finding, found, at in filter(None, chain.from_iterable(zip_longest(*turns))):
            if len(chosen) < limit:
                row, names = found.rows.item(at), self._schema.names
                expected = {names[f]: values.item(at) for f, values in found.expected.items()}
                chosen.setdefault(row, Choice(row, finding.message, expected))
        return list(chosen.values())

    def _rank(self, finding: Finding) -> _Ranking | None:
        key, rows = self._segment(finding.segment)
        if not len(rows):
            return None
        expected: dict[int, Floats] = {}
        features = self._features(finding)[:_MAX_FEATURES]
        of_model = finding.kind == "limit" and not features and self._source.outputs
        if finding.kind in KINDS or of_model:
            log = rank = self._of_outputs(finding, rows)
        else:
            features = features or self._most_changed(rows)
            usual = self._usual(key, features[0])
            log, rank, expected = self._estimator.estimate(self._bins[:, rows], usual, features)
            if (struck := self._struck(finding.kind, features[0], rows)).any():
                # The finding has said that there are too many of these, whatever their bins say.
                log, rank = np.where(struck, np.inf, -np.inf), np.where(struck, rank, -np.inf)
        order = np.argsort(-rank, kind="stable")[: np.count_nonzero(rank > -np.inf)]
        if not len(order):
            return None
        expected = {feature: values[order] for feature, values in expected.items()}
        return _Ranking(rows[order], log[order].clip(0, _CERTAIN), expected)

    def _features(self, finding: Finding) -> list[int]:
        names = self._schema.names
        return [names.index(name) for name in finding.features if name in names]

    def _most_changed(self, rows: Ints) -> list[int]:
        """Choose features for a finding that names none."""
        pairs = zip(self._bins[:, rows].astype(np.int64), self._baseline.sketch.counts, strict=True)
        changes = np.array([cell_ratios(bins, usual).mean() for bins, usual in pairs])
        return list(np.argsort(-changes)[:_MAX_FEATURES].tolist())

    def _segment(self, name: str | None) -> tuple[SegmentKey | None, Ints]:
        segmentation, values = self._encoder.segmentation, self._batch.segment
        if name is None or segmentation is None or values is None:
            return None, np.arange(len(self._batch))
        members = segmentation.split(values, len(self._schema)).items()
        found = ((key, rows) for key, rows in members if segmentation.name(key) == name)
        return next(found, (None, np.empty(0, np.int64)))

    def _usual(self, key: SegmentKey | None, feature: int) -> Bins:
        """Return rows of the reference. For a segment, they have its histogram of one feature."""
        sample, segments = self._baseline.sample, self._baseline.calibration.segments
        if not isinstance(key, int) or (own := segments[key]) is None:
            return sample
        shares = own.sketch.counts[feature] / self._baseline.sketch.counts[feature].clip(1)
        shares = shares[sample[feature]]
        kept = np.random.default_rng(0).random(len(shares)) * shares.max() < shares
        return sample[:, kept] if kept.sum() >= MIN_ROWS else sample

    def _struck(self, kind: str, feature: int, rows: Ints) -> Flags:
        """Flag the rows that have the very fault which a finding names, if it names one."""
        bins, counts = self._bins[feature, rows], self._baseline.sketch.counts[feature]
        usual = counts[bins] / counts.sum() * len(rows)
        if kind == "missing":
            missing: Flags = bins == MISSING
            return missing if missing.mean() > counts[MISSING] / counts.sum() else ~missing
        if self._schema.kinds[feature] != "numeric":
            return np.asarray((bins == UNSEEN) & (kind == "unseen"))
        slot, probes = self._schema.slot(feature), self._encoder.probes
        values = self._batch.numeric[slot, rows]
        if kind == "zeros":
            return np.asarray(values == 0)
        _, inverse, copies = np.unique(values, return_inverse=True, return_counts=True)
        # A value cannot usually be commoner than its whole bin.
        extra = np.where(bins == MISSING, 0, copies[inverse] - usual)
        if kind == "frozen":
            return np.asarray((extra == extra.max()) & (extra > 0))
        if kind == "precision" and probes is not None:
            in_steps = values / probes.steps[:, slot, None]
            fine, coarse = np.abs(in_steps - np.rint(in_steps)) < 1e-6
            # One multiple of the finer step in ten is a multiple of the coarser by chance.
            return np.asarray(coarse if coarse.sum() > 0.3 * fine.sum() else fine)
        return np.zeros(len(rows), bool)

    def _of_outputs(self, finding: Finding, rows: Ints) -> Floats:
        """Return a log ratio for each row, or a measure of its error that serves as one."""
        batch, bins, task = self._batch[rows], self._bins[:, rows], self._task
        if finding.kind == PERFORMANCE and batch.label is not None:
            realized, expected = task.losses(task.keep(batch, bins), batch.label)
            # The worst are the mistakes of which the model was surest.
            beyond = np.where(realized > 0, realized - np.nan_to_num(expected), -np.inf)
            return _by_size(beyond)
        if finding.kind == GIVEN_FEATURES and (surrogate := self._encoder.surrogate):
            target = task.accumulate(batch, bins)[0]
            assert target is not None, "a surrogate is fitted only to an expected target"
            implied = surrogate.implied(surrogate.index(bins[surrogate.features]))
            return _by_size(np.nan_to_num(np.abs(target - implied), nan=-np.inf))
        scales, ratios = task.scales(self._source), [np.zeros(len(rows))]
        usual = self._baseline.calibration.outputs
        for key, cells in task.place(self._source, batch).items():
            named = finding.kind not in KINDS or scales[key].role == finding.kind
            if named and key in usual:
                counts = usual[key].counts
                missing = max(self._baseline.rows - counts.sum(), 0)
                ratios.append(cell_ratios(cells, np.append(counts, missing)))
        return np.asarray(np.max(ratios[1:] or ratios, axis=0))


def _by_size(errors: Floats) -> Floats:
    """Treat an error as a ratio to the median error, and return its logarithm."""
    typical = np.median(errors[errors > 0]) if (errors > 0).any() else 1.0
    return np.log(errors / typical, where=errors > 0, out=np.full(len(errors), -np.inf))
