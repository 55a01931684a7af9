"""A baseline in which some windows are normal, made from the last one and their summaries."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamdrift.baseline import Baseline
from streamdrift.baseline.baseline import Calibration, NullModel, TargetSums
from streamdrift.baseline.embeddings import EmbeddingBaseline
from streamdrift.baseline.model import Bands, ModelBaseline, measure_statistics
from streamdrift.baseline.outputs import OutputBaseline, in_runs, runs
from streamdrift.baseline.pair_tables import PairTables
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Monitor
from streamdrift.encoder.regions import sums_part
from streamdrift.records.batch import Floats
from streamdrift.records.outputs import OutputKey
from streamdrift.reference.null_rebasing import Change, rebase_null, scale_counts
from streamdrift.reference.population import SAMPLES
from streamdrift.reference.reference import Reference
from streamdrift.reference.trace_rebasing import rebase_traces, unresolved
from streamdrift.sketches import Summary
from streamdrift.sketches.sample import RowSample, capacity
from streamdrift.sketches.summary import Parts, add_parts


class AcceptedWindows(NamedTuple):
    summaries: Sequence[Summary]
    starts: Sequence[int | None]
    names: Collection[str]
    """The features and outputs to accept. Empty for all."""
    drifting: Collection[str]
    """Those that drift in the same windows, and must go on doing so."""


def rebase(
    monitor: Monitor, reference: Reference, current: Baseline, windows: AcceptedWindows
) -> Baseline:
    """What is accepted starts from the reference's own baseline. The rest stays as in `current`."""
    return _Rebaser(monitor, reference, current, windows).baseline()


def unresolved_features(reference: Reference, baseline: Baseline) -> list[str]:
    """Name the numbers whose values in a baseline the reference's bins cannot tell apart."""
    found = unresolved(reference.encoder, reference.baseline.sketch.counts, baseline.sketch.counts)
    return list(compress(reference.encoder.schema.names, found))


class _Rebaser:
    def __init__(
        self, monitor: Monitor, reference: Reference, current: Baseline, chosen: AcceptedWindows
    ) -> None:
        windows, starts, names, drifting = chosen
        self._source, self._encoder = monitor.input, reference.encoder
        self._fitted, self._old = reference.baseline, current
        self._windows, self._parts = windows, add_parts([each.parts for each in windows])
        self._rows, every = sum(each.rows for each in windows), monitor.window.every or 0
        self._spans = [None if start is None else (start, start + every) for start in starts]
        features = np.array(self._encoder.schema.names)
        accepted = np.isin(features, list(names)) | (not names)
        outputs = set(monitor.input.outputs)
        self._accepts_model = not names or not outputs.isdisjoint(names)
        # The model's outputs follow its features, so they move with any accept, unless they have
        # an incident of their own.
        self._moves_outputs = self._accepts_model or outputs.isdisjoint(drifting)
        # A baseline's counts are all out of the same rows, so new ones are scaled to any that stay.
        whole = bool(accepted.all()) and self._moves_outputs
        self._scale = 1.0 if whole else current.rows / self._rows
        self._counts = np.sum([each.whole.counts for each in windows], axis=0)
        self._change = Change(
            self._encoder.binning,
            self._old.detectors,
            accepted,
            np.isin(features, list(drifting)),
            accepted & unresolved(self._encoder, self._fitted.sketch.counts, self._counts),
            _pooled_sample(windows, len(features)),
            whole,
        )

    def baseline(self) -> Baseline:
        fitted, old, sample = self._fitted, self._old, self._change.sample
        sizes, model = None, old.model
        if fitted.other_sizes and old.other_sizes:
            sizes = replace(
                old.other_sizes,
                shorter=self._calibration(fitted.other_sizes.shorter, old.other_sizes.shorter),
                longer=self._calibration(fitted.other_sizes.longer, old.other_sizes.longer),
            )
        if fitted.model and old.model and self._moves_outputs:
            model = self._model(fitted.model, old.model)
        # A distance from few windows holds their sampling noise too.
        noisier = fitted.bands.distances * np.sqrt(1 + 1 / len(self._windows))
        distances = np.where(self._change.accepted, noisier, old.bands.distances)
        error = sum(each.whole.errors[0] for each in self._windows) / self._rows
        return replace(
            old,
            totals=self._totals(),
            calibration=self._calibration(fitted.calibration, old.calibration),
            other_sizes=sizes,
            bands=replace(old.bands, error=float(error), distances=distances),
            sample=sample.bins,
            sample_target=None if old.sample_target is None else sample.target,
            target_sums=old.target_sums and _target_sums(old.target_sums, sample),
            model=model,
        )

    def _totals(self) -> Parts:
        old, schema = self._old.totals, self._encoder.schema
        accepted = self._change.accepted[schema.select("numeric")]
        scaled = {name: (self._scale * self._parts[name]).astype(old[name].dtype) for name in old}
        if not self._moves_outputs:
            scaled |= {name: old[name] for name in old.keys() - {"sums", "squares"}}
        return scaled | {
            "sums": np.where(accepted[:, None], self._bin_sums(), old["sums"]),
            "squares": np.where(accepted, scaled["squares"], old["squares"]),
        }

    def _bin_sums(self) -> Floats:
        """Scale the sums with the rounded counts, so that each bin keeps its exact mean."""
        sums, numeric = self._parts["sums"], self._encoder.schema.select("numeric")
        factors = scale_counts(self._counts, self._scale) / np.maximum(self._counts, 1)
        scaled: Floats = sums * factors[numeric, : sums.shape[1]]
        return scaled

    def _calibration(self, fitted: Calibration, old: Calibration) -> Calibration:
        whole, nulls = [each.whole for each in self._windows], (fitted.whole, old.whole)
        segments = enumerate(zip(fitted.segments, old.segments, strict=True))
        embeddings = enumerate(zip(fitted.embeddings, old.embeddings, strict=True))
        calibration = replace(
            old,
            whole=rebase_null(self._change, self._encoder.copula, nulls, whole, self._spans),
            segments=tuple(self._segment(at, *nulls) for at, nulls in segments),
            tables=self._tables(old.tables),
            embeddings=tuple(self._embedding(slot, *both) for slot, both in embeddings),
        )
        if fitted.traces and old.traces:
            both, accepted = (fitted.traces, old.traces), self._change.accepted
            traces = rebase_traces(self._encoder, self._fitted, both, self._windows, accepted)
            calibration = replace(calibration, traces=traces)
        if not self._moves_outputs:
            return calibration
        return calibration.with_outputs(
            {key: self._output(key, each, old.outputs[key]) for key, each in fitted.outputs.items()}
        )

    def _segment(
        self, at: int, fitted: NullModel | None, old: NullModel | None
    ) -> NullModel | None:
        """A segment that the windows lack stays as it was."""
        found = [
            (window.segments[at], span)
            for window, span in zip(self._windows, self._spans, strict=True)
            if at in window.segments
        ]
        copula = self._encoder.segments[at]
        if not (fitted and old and copula) or sum(each.rows for each, _ in found) < MIN_ROWS:
            return old
        return rebase_null(self._change, copula, (fitted, old), *zip(*found, strict=True))

    def _tables(self, old: PairTables) -> PairTables:
        new = PairTables.fit(old.grid, self._change.sample.bins)
        touched = self._change.touches(old.grid.pairs)
        # A table with a drifting or unresolved feature is unknown. One row stands for that.
        unknown = self._change.drifting | self._change.unresolved
        rows = np.where(self._change.touches(old.grid.pairs, unknown), 1, new.rows)
        shares = np.where(touched[:, None], new.shares, old.shares)
        return replace(old, shares=shares, rows=np.where(touched, rows, old.rows))

    def _embedding(
        self, slot: int, fitted: EmbeddingBaseline, old: EmbeddingBaseline
    ) -> EmbeddingBaseline:
        feature = self._encoder.schema.features("embedding")[slot]
        rows = sum(int(each.whole.present[feature]) for each in self._windows)
        if not self._change.accepted[feature] or rows < MIN_ROWS:
            return old
        few = 1 + 1 / len(self._windows)
        sums = self._parts[sums_part(slot)]
        return replace(fitted, between=few * fitted.between).rebased(sums, float(rows))

    def _output(
        self, key: OutputKey, fitted: OutputBaseline, old: OutputBaseline
    ) -> OutputBaseline:
        outcomes = np.array([each.parts["outcomes"] for each in self._windows])
        cells = self._encoder.task.count_cells({"outcomes": outcomes}, key)
        # `OutputCounter` takes the share of rows that carry an output from its counts.
        if cells.sum() < MIN_ROWS:
            return replace(old, counts=old.counts * (self._scale * self._rows / self._old.rows))
        bounds = runs(len(old.counts))
        was, now = (
            in_runs(each / each.sum(), *bounds) for each in (fitted.counts, cells.sum(axis=0))
        )
        # The counts below may be scaled up, so the few windows' own noise is allowed for here.
        noise = 3 * np.sqrt(now * (1 - now).clip(0) / cells.sum())
        highest = now + noise + (0 if fitted.highest is None else (fitted.highest - was).clip(0))
        if self._change.drifting.any():
            highest = np.maximum(highest, was)
        (counts,) = scale_counts(cells.sum(axis=0)[None].astype(np.int64), self._scale)
        new = OutputBaseline(counts.astype(np.float64), fitted.correlation, highest.clip(0, 1))
        return new.allow_for(list(cells))

    def _model(self, fitted: ModelBaseline, old: ModelBaseline) -> ModelBaseline:
        segments = list(old.segments)
        for at, (first, last) in enumerate(zip(fitted.segments, old.segments, strict=True)):
            own = [each.outputs[at] for each in self._windows if at in each.outputs]
            if first and last and own:
                segments[at] = self._bands(first, last, own)
        whole = self._bands(fitted.whole, old.whole, [each.parts for each in self._windows])
        return ModelBaseline(whole, tuple(segments))

    def _bands(self, fitted: Bands, old: Bands, windows: Sequence[Parts]) -> Bands:
        """Move each band's centre. The estimates' errors move only if the model is accepted."""
        (found,) = measure_statistics(self._encoder.task, self._source, [add_parts(windows)])
        bands = dict(old.by_name)
        for band in fitted.bands:
            if band.name in found and (self._accepts_model or not band.name.startswith("error.")):
                value, rows = found[band.name]
                variance = band.between**2 * (1 + 1 / len(windows)) + band.noise**2 / rows
                reach = float(band.reach + self._change.drifting.any() * abs(value - band.centre))
                bands[band.name] = replace(band, centre=value, between=variance**0.5, reach=reach)
        return Bands(tuple(bands.values()))


def _pooled_sample(windows: Sequence[Summary], features: int) -> RowSample:
    """Return rows of all the windows in random order, as many as a reference's sample holds."""
    samples = [each.sample for each in windows]
    # Each window gives rows in proportion to its size, of which its sample may hold only a part.
    wanted = SAMPLES * capacity(features) / sum(each.rows for each in windows)
    share = min(wanted, *(each.sample.weights.sum() / each.rows for each in windows))
    picks = [
        np.repeat(np.arange(len(each.sample.keys)), each.sample.weights)[: round(share * each.rows)]
        for each in windows
    ]
    order = np.random.default_rng(0).permutation(sum(map(len, picks)))

    def joined(name: str) -> np.ndarray:
        parts = [getattr(each, name)[..., at] for each, at in zip(samples, picks, strict=True)]
        return np.concatenate(parts, axis=-1).take(order, axis=-1)

    target = None if samples[0].target is None else joined("target")
    ones = np.ones(len(order), np.int64)
    return replace(
        samples[0], keys=joined("keys"), weights=ones, bins=joined("bins"), target=target
    )


def _target_sums(old: TargetSums, sample: RowSample) -> TargetSums:
    if sample.target is None or np.isnan(sample.target).all():
        return old
    return TargetSums.of(sample.target.astype(np.float64), sample.bins, old.by_score)
