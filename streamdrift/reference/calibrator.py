"""Fitting calibrations: how windows vary in the whole, its segments, its pairs and its outputs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamdrift.baseline.baseline import Calibration
from streamdrift.baseline.outputs import OutputBaseline
from streamdrift.baseline.pair_tables import MAX_ROWS, PairGrid, PairTables
from streamdrift.config import Input
from streamdrift.encoder import Encoder
from streamdrift.encoder.copula import correlations
from streamdrift.records.batch import Batch, Floats, Ints
from streamdrift.reference.overdispersion import WindowResiduals, allow_for_length
from streamdrift.reference.periods import Periods
from streamdrift.reference.population import PopulationFit, choose_rows
from streamdrift.reference.regions import EmbeddingFit
from streamdrift.shift import ShiftMeter
from streamdrift.shift.domain_classifier import Rows
from streamdrift.sketches.bins import Bins, count

SegmentFit = tuple[PopulationFit, Ints]
"""With its rows' places in the whole."""

_MAX_TABLES = 400_000  # Pairs times windows.
_MAGNITUDES = 20  # Windows whose shift is measured. Each trains a domain classifier.


class _OutputCells(NamedTuple):
    """The cell of each row's output, of `size` cells. A missing one is in the cell after them."""

    cells: Ints
    size: int

    def rows(self, period: slice = slice(None)) -> Floats:
        return np.bincount(self.cells[period], minlength=self.size)[: self.size].astype(np.float64)


class Calibrator:
    """Makes a reference's calibration for each way to cut it into windows."""

    def __init__(
        self,
        whole: PopulationFit,
        segments: list[SegmentFit | None],
        sample: Bins,
        batch: Batch,
        encoder: Encoder,
        source: Input,
    ) -> None:
        self._whole, self._sample, self._schema = whole, sample, encoder.schema
        self._segments = segments
        self._embeddings = [
            EmbeddingFit(regions, column, whole.bins[at])
            for (at, regions), column in zip(
                encoder.binning.embeddings.items(), batch.embeddings, strict=True
            )
        ]
        scales, cells = encoder.task.scales(source), encoder.task.place(source, batch)
        self._outputs = {key: _OutputCells(cells[key], each.size) for key, each in scales.items()}

    def independent(self) -> Calibration:
        """Return the calibration that would hold if the rows were independent."""
        whole = self._whole
        grid = PairGrid.fit(
            whole.sketch.counts, whole.midranks, correlations(whole.copula.covariance)
        )
        segments = tuple(segment and segment[0].independent() for segment in self._segments)
        outputs = {key: OutputBaseline(cells.rows()) for key, cells in self._outputs.items()}
        tables = PairTables.fit(grid, self._sample)
        embeddings = tuple(each.independent() for each in self._embeddings)
        calibration = Calibration(whole.independent(), segments, tables, 0.0, embeddings=embeddings)
        return calibration.with_outputs(outputs)

    def widen(
        self, calibration: Calibration, periods: Periods | None, limit: int
    ) -> tuple[Calibration, WindowResiduals]:
        """Allow for how periods differ, reading at most `limit`. None stands for unordered rows."""
        whole, residuals = self._whole.calibrate(calibration.whole, periods, limit)
        # A segment may have too few rows to show clustering, so it is assumed if the whole has it.
        clustered, segments = whole is not calibration.whole, list(calibration.segments)
        for at, (segment, null) in enumerate(zip(self._segments, segments, strict=True)):
            if segment and null and periods:
                fit, rows = segment
                segments[at] = fit.calibrate(null, periods.among(rows), limit, clustered)[0]
        # An output may follow inputs that are not monitored, so it is measured in any case.
        chosen = [periods[at] for at in periods.at_random(limit)] if periods else []
        outputs = {
            key: calibration.outputs[key].allow_for([cells.rows(period) for period in chosen])
            for key, cells in self._outputs.items()
        }
        tables, magnitude = calibration.tables, calibration.magnitude
        if periods and clustered:
            limit = min(limit, _MAX_TABLES // max(len(tables.rows), 1))
            windows = [self._whole.bins[:, periods[at]] for at in periods.at_random(limit)]
            tables = tables.allow_for(_sampled(bins)[:, :MAX_ROWS] for bins in windows)
            magnitude = self._magnitude(windows)
        embeddings = tuple(
            fit.widen(baseline, chosen)
            for fit, baseline in zip(self._embeddings, calibration.embeddings, strict=True)
        )
        widened = Calibration(whole, tuple(segments), tables, magnitude, embeddings=embeddings)
        return widened.with_outputs(outputs), residuals

    def lengthen(self, calibration: Calibration) -> Calibration:
        segments = tuple(
            segment and null and allow_for_length(segment[0].tests, null)
            for segment, null in zip(self._segments, calibration.segments, strict=True)
        )
        whole = allow_for_length(self._whole.tests, calibration.whole)
        return replace(calibration, whole=whole, segments=segments)

    def _magnitude(self, windows: list[Bins]) -> float:
        """Return a magnitude that few of the reference's own windows exceed."""
        counts, normal = self._whole.sketch.counts, self._whole.copula.scoring.normal
        meter, magnitudes = ShiftMeter(self._schema, counts, normal, Rows(self._sample)), []
        for bins in windows[:_MAGNITUDES]:
            own = count(bins)
            shift = meter.estimate(meter.compare(own[None])[0], own, None, Rows(_sampled(bins)))
            magnitudes.append(shift.magnitude or 0)
        return float(np.quantile(magnitudes, 0.9))


def _sampled(bins: Bins) -> Bins:
    return bins.take(choose_rows(bins, 1), axis=1)
