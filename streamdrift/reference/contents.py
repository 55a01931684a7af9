"""Between a reference's parts and the records of its file, whose top levels nest differently."""

from dataclasses import replace
from typing import Any

from msgspec.structs import asdict, astuple

from streamdrift.baseline import Baseline
from streamdrift.baseline.embeddings import EmbeddingBaseline
from streamdrift.baseline.outputs import OutputBaseline, runs
from streamdrift.config.detection import Thresholds
from streamdrift.detectors.base import Population
from streamdrift.detectors.mean_tests import MeanTests
from streamdrift.encoder import Encoder
from streamdrift.encoder.binning import Binning
from streamdrift.encoder.regions import Regions
from streamdrift.encoder.rounding import SPILL_AT_LOAD, allow_for_rounding
from streamdrift.records.conventions import Conventions
from streamdrift.records.outputs import OutputKey
from streamdrift.reference import codec, format
from streamdrift.reference.settings import FitSettings
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.regions import MAX_REGIONS
from streamdrift.tasks.binary import BinaryTask

Contents = tuple[FitSettings, Encoder, Baseline, list[str], Conventions | None]


def dump(*contents: Any) -> bytes:
    """Take the items of `Contents`."""
    settings, encoder, baseline, notes, conventions = contents
    _, *binning = codec.values(encoder.binning)
    _, copula, standard, task, segmentation, segments, *later = codec.values(encoder)
    detectors, totals, *learned, traffic, bands = codec.values(baseline)
    parts: list[Any] = [
        format.Binning(*binning),
        copula,
        standard,
        None,
        segmentation,
        segments,
        task,
        *later,
    ]
    stored: tuple[Any, ...] = (
        settings,
        format.Encoder(*parts),
        format.Totals(*(totals[name] for name in format.Totals.__struct_fields__)),
        *learned,
        notes,
        conventions,
        None if detectors == format.FIRST_DETECTORS else detectors,
        traffic,
        bands,
    )
    return codec.encode(format.File(*stored))


def load(body: bytes) -> Contents:
    file, arrays = codec.decode(format.File, body)
    schema = FeatureSchema.of(file.source)
    lengths = {"features": len(schema)} | {kind: len(each) for kind, each in schema.by_kind.items()}
    built = astuple(codec.build(file, arrays, lengths))
    settings, stored, totals, *learned, notes, conventions, detectors, traffic, bands = built
    bins, copula, standard, model, segmentation, segments, task, *later = astuple(stored)
    binning = Binning(schema, *astuple(bins))
    task = task or BinaryTask(model)
    encoder = Encoder(binning, copula, standard, task, segmentation, segments, *later)
    baseline = Baseline(
        detectors or format.FIRST_DETECTORS, asdict(totals), *[*learned, traffic, bands]
    )
    _check(encoder, baseline)
    if binning.deviations is None:  # Release 0.1.0 left no room for rounding.
        counts, sums, floor = baseline.sketch.counts, totals.sums, Thresholds().effect_floor
        binning = allow_for_rounding(binning, counts, sums, floor, SPILL_AT_LOAD)
    return settings, replace(encoder, binning=binning), baseline, list(notes), conventions


def _check(encoder: Encoder, baseline: Baseline) -> None:
    """Raise ValueError unless the lengths agree that no one record of the schema can compare."""
    binning, other = encoder.binning, baseline.other_sizes
    calibrations = [baseline.calibration, *([other.shorter, other.longer] if other else [])]
    segments = len(encoder.segmentation.categories.names) + 1 if encoder.segmentation else 0
    agree = [
        len(binning.schema) > 0,
        len(binning.categorical) == len(binning.categories),
        len(binning.embeddings) == len(binning.regions),
        *(
            _matches(*each)
            for c in calibrations
            for each in zip(binning.regions, c.embeddings, strict=True)
        ),
        len(encoder.segments) == segments,
        baseline.totals["outcomes"].shape == encoder.task.outcomes_shape,
        *(_fits(encoder, baseline, *each) for c in calibrations for each in c.outputs.items()),
        all(encoder.probes or not each.traces for each in calibrations),
        encoder.probes is None or encoder.probes.fit_together(len(binning.schema)),
        *(each.tables.grid.pairs.shape[1] == len(each.tables.rows) for each in calibrations),
    ]
    if surrogate := encoder.surrogate:
        agree += [set(surrogate.features) <= set(range(len(binning.schema)))]
        agree += [set(surrogate.pairs.flat) <= set(range(len(surrogate.features)))]
    if baseline.model:
        judged = [
            [each is None for each in it] for it in (baseline.model.segments, encoder.segments)
        ]
        agree += [judged[0] == judged[1]]
    populations = ((each.whole, *each.segments) for each in calibrations)
    for copula, *nulls in zip((encoder.copula, *encoder.segments), *populations, strict=True):
        agree += [(null is None) == (copula is None) for null in nulls]
        if copula and all(nulls):
            tests = MeanTests(Population(binning, copula, nulls[0].sketch), baseline.detectors)
            agree += [len(null.means) == len(tests) for null in nulls]
            agree += [len(null.sketch.products) == copula.pairs.shape[1] for null in nulls]
    if not all(agree):
        raise ValueError("its parts do not fit each other")


def _fits(encoder: Encoder, baseline: Baseline, key: OutputKey, output: OutputBaseline) -> bool:
    """Tell whether an output's baseline has the cells that the task counts it in."""
    cells = encoder.task.count_cells({"outcomes": baseline.totals["outcomes"][None]}, key).shape[1]
    highest = output.highest
    return len(output.counts) == cells and (highest is None or len(highest) == len(runs(cells)[0]))


def _matches(regions: Regions, baseline: EmbeddingBaseline) -> bool:
    """Tell whether an embedding has regions and prototypes, and its arrays have one width."""
    _, prototypes, coordinates = regions.prototypes.shape
    is_filled = 0 < len(regions) <= MAX_REGIONS and prototypes > 0
    return is_filled and regions.width + 1 == coordinates == baseline.sums.shape[1] - 1
