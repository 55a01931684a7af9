"""The schema of a reference file. `codec.Record` gives the rules.

Files of every earlier release must keep opening, so a field is never renamed or removed, and a new
one comes last, with a default. The lengths `features`, `numeric` and `categorical` are known from
the settings.
"""

from typing import Annotated

from streamdrift.baseline import (
    baseline,
    embeddings,
    outputs,
    pair_tables,
    seasons,
    sigma_bands,
    trace_baseline,
    traffic,
    ztest,
)
from streamdrift.baseline import model as model_baseline
from streamdrift.encoder import (
    binning,
    copula,
    probes,
    regions,
    regressions,
    standard,
    surrogate,
    timeline,
)
from streamdrift.records import conventions
from streamdrift.reference import settings
from streamdrift.reference.codec import Array, Record
from streamdrift.sketches import categories, numbers, sketch
from streamdrift.tasks import (
    additive,
    binary,
    classes,
    loss_model,
    multiclass,
    regression,
    scales,
    target_model,
)

FIRST_DETECTORS = (
    *("location", "spread", "share", "missing"),
    *("correlation", "linear", "reconstruction", "noise"),
)
"""The mean detectors of a file that names none."""

PerFeature = Annotated[Array, "f features"]
PerNumber = Annotated[Array, "f numeric"]
PerBin = Annotated[Array, "f features 256"]
PerPair = Annotated[Array, "f features features"]
PerStatistic = Annotated[Array, "f 18 features"]
PerTest = Annotated[Array, "f tests"]


class Settings(Record):
    model = settings.FitSettings
    numeric: tuple[str, ...]
    categorical: tuple[str, ...]
    score: str | dict[str, str] | None
    prediction: str | None
    segment_by: str | None
    encoding: str
    task: str = "binary"
    positive: str | None = None
    classes: tuple[str, ...] = ()
    unit: str | None = None
    embeddings: tuple[str, ...] = ()


class Conventions(Record):
    model = conventions.Conventions
    day_first: bool | None
    decimal: str | None


class NumericBins(Record):
    model = numbers.NumericBins
    edges: Annotated[Array, "f numeric 127"]
    atom: Annotated[Array, "b numeric 128"]
    low: PerNumber
    high: PerNumber
    mean: PerNumber
    median: PerNumber


class Categories(Record):
    model = categories.Categories
    names: tuple[str, ...]
    pooled: int
    marginal: int


class Sphere(Record):
    model = regions.Sphere
    mean: Annotated[Array, "f width"]
    scale: Annotated[Array, "f width"]
    height: float


class Regions(Record):
    model = regions.Regions
    dimensions: int
    sphere: Sphere
    centres: Annotated[Array, "i _ coordinates"]
    prototypes: Annotated[Array, "i 2 _ coordinates"]
    edges: Annotated[Array, "f 6"]
    norms: Annotated[Array, "f 2"]


class Binning(Record):
    numbers: NumericBins
    categories: tuple[Categories, ...]
    deviations: Annotated[Array | None, "f numeric"] = None
    regions: tuple[Regions, ...] = ()


class Imputer(Record):
    model = copula.Imputer
    weights: PerPair
    marginal: PerBin
    residual: PerBin


class Scoring(Record):
    model = copula.Scoring
    normal: PerBin
    imputer: Imputer


class Projection(Record):
    model = copula.Projection
    dropped: Annotated[Array, "f dropped features"]
    emphasis: Annotated[Array, "f dropped"]


class Copula(Record):
    model = copula.GaussianCopula
    scoring: Scoring
    covariance: PerPair
    pairs: Annotated[Array, "i 2 _"]
    kept: Annotated[Array, "f _ features"]
    projection: Projection


class Standardizer(Record):
    model = standard.Standardizer
    mean: PerNumber
    deviation: PerNumber
    categories: Annotated[Array, "f categorical 256"]


class Standard(Record):
    model = standard.Standard
    standardizer: Standardizer
    projection: Projection


class TargetModel(Record):
    model = target_model.TargetModel
    centre: float
    spread: float
    cells: Annotated[Array, "u 8192"]
    calibration: Annotated[Array | None, "f 256"]
    intercept: float
    terms: Annotated[Array, "i terms 2"]
    codes: Annotated[Array, "u terms 2 256"]
    log_odds: Annotated[Array, "f terms 256"]


class Classes(Record):
    model = classes.Classes
    names: tuple[str, ...]
    predicted: tuple[str, ...]
    labelled: tuple[str, ...]


class NumberCells(Record):
    model = scales.NumberCells
    centre: float
    spread: float
    cells: Annotated[Array, "u 8192"]


class AdditiveModel(Record):
    model = additive.AdditiveModel
    intercept: float
    terms: Annotated[Array, "i terms 2"]
    codes: Annotated[Array, "u terms 2 256"]
    tables: Annotated[Array, "f terms 256"]


class LossModel(Record):
    model = loss_model.LossModel
    absolute: AdditiveModel
    squared: AdditiveModel


class BinaryTask(Record, tag=True):
    model = binary.BinaryTask
    concept: TargetModel | None
    classes: Classes | None


class MulticlassTask(Record, tag=True):
    model = multiclass.MulticlassTask
    classes: Classes
    ranking: tuple[int, ...]
    scores: tuple[TargetModel, ...]
    concept: TargetModel | None


class RegressionTask(Record, tag=True):
    model = regression.RegressionTask
    subject: str
    unit: str | None
    mean: float
    deviation: float
    cells: NumberCells | None
    loss: LossModel | None
    concept: AdditiveModel | None


class Segmentation(Record):
    model = binning.Segmentation
    categories: Categories
    known: Categories | None = None


class Surrogate(Record):
    model = surrogate.Surrogate
    features: Annotated[Array, "i used"]
    effects: Annotated[Array, "f used 256"]
    inside: Annotated[Array, "b used 256"]
    pairs: Annotated[Array, "i pairs 2"]
    factors: Annotated[Array, "f pairs 2 256 8"]
    curve: Annotated[Array, "f 4096"]
    scale: Annotated[Array, "f 4096"]


class Regressions(Record):
    model = regressions.Regressions
    targets: Annotated[Array, "i targets"]
    linear: Annotated[Array, "i _"]
    squared: Annotated[Array, "i _"]
    indicators: Annotated[Array, "i 2 _"]
    weights: Annotated[Array, "f targets _"]


class Timeline(Record):
    model = timeline.Timeline
    followed: Annotated[Array, "i followed"]
    slices: int
    length: int
    flat: Annotated[Array, "f followed"]


class Probes(Record):
    model = probes.Probes
    mean: PerNumber
    centre: PerNumber
    deviation: PerNumber
    bounds: Annotated[Array, "f 2 numeric"]
    steps: Annotated[Array, "f 2 numeric"]
    near: Annotated[Array, "f 2 numeric"]
    regressions: Regressions
    timeline: Timeline | None


class Encoder(Record):
    layout: Binning
    geometry: Copula
    standard: Standard | None
    concept: TargetModel | None
    """Release 0.1.0 had only the binary task, and kept its model here."""
    segmentation: Segmentation | None
    segments: tuple[Copula | None, ...]
    task: BinaryTask | MulticlassTask | RegressionTask | None = None
    surrogate: Surrogate | None = None
    probes: Probes | None = None


class Totals(Record):
    """The parts of a summary that a baseline keeps, by their names."""

    sums: Annotated[Array, "f numeric 128"]
    squares: PerNumber
    score_counts: Annotated[Array, "i 20"]
    outcomes: Annotated[Array, "f ..."]


class Sketch(Record):
    model = sketch.Sketch
    counts: Annotated[Array, "i features 256"]
    scores: PerFeature
    squares: PerFeature
    products: Annotated[Array, "f _"]
    residuals: PerFeature
    errors: Annotated[Array, "f 2"]


class ScoreMoments(Record):
    model = ztest.ScoreMoments
    variance: PerTest
    skew: PerTest
    rows: PerTest


class Overdispersion(Record):
    model = ztest.Overdispersion
    between: PerTest
    reach: PerTest
    windows: int


class ContrastOverdispersion(Overdispersion):
    between: Annotated[Array, "f tables 9"]
    reach: Annotated[Array, "f tables 9"]


class Seasons(Record):
    model = seasons.Seasons
    every: int
    rows: Annotated[Array, "f 168"]
    offsets: Annotated[Array, "f 168 tests"]
    scatter: Overdispersion
    means: Annotated[Array, "f 168 numeric"]
    patterns: Annotated[Array, "i tests"]


class NullModel(Record):
    model = baseline.NullModel
    sketch: Sketch
    means: PerTest
    tests: ScoreMoments
    scatter: Overdispersion | None
    seasons: Seasons | None


class PairGrid(Record):
    model = pair_tables.PairGrid
    cells: Annotated[Array, "u features 256"]
    groups: Annotated[tuple[Array, ...], "i _"]


class PairTables(Record):
    model = pair_tables.PairTables
    grid: PairGrid
    shares: Annotated[Array, "f tables 64"]
    rows: Annotated[Array, "f tables"]
    scatter: ContrastOverdispersion | None
    excess: Annotated[Array, "f 2 tables"]


class OutputBaseline(Record):
    model = outputs.OutputBaseline
    counts: Annotated[Array, "f 256"]
    correlation: float
    highest: Annotated[Array | None, "f 1801"]  # One for each run of 1, 2, 4, ... 128 cells.


class PredictionBaseline(OutputBaseline):
    counts: Annotated[Array, "f _"]
    highest: Annotated[Array | None, "f _"]


class EmbeddingBaseline(Record):
    model = embeddings.EmbeddingBaseline
    sums: Annotated[Array, "f 2 _"]
    rows: float
    eigenvalues: Annotated[Array, "f 2 _"]
    between: Annotated[Array, "f 2"]
    spread: Annotated[Array, "f 2"]
    reach: Annotated[Array, "f 2"]


class Steps(Record):
    model = trace_baseline.Steps
    gain: PerStatistic
    deviation: PerStatistic
    reach: PerStatistic


class TraceBaseline(Record):
    model = trace_baseline.TraceBaseline
    centre: PerStatistic
    deviation: PerStatistic
    lowest: PerStatistic
    highest: PerStatistic
    variance: PerStatistic
    skew: PerStatistic
    windows: int
    steps: Steps | None
    scale: Annotated[Array | None, "f features"] = None
    exact: Annotated[Array | None, "b features"] = None


class Calibration(Record):
    model = baseline.Calibration
    whole: NullModel
    segments: tuple[NullModel | None, ...]
    tables: PairTables
    magnitude: float
    score: OutputBaseline | None = None
    prediction: PredictionBaseline | None = None
    probabilities: tuple[OutputBaseline, ...] = ()
    embeddings: tuple[EmbeddingBaseline, ...] = ()
    traces: TraceBaseline | None = None


class OtherWindowSizes(Record):
    model = baseline.OtherWindowSizes
    rows: int
    every: int | None
    shorter: Calibration
    longer: Calibration


class SigmaBands(Record):
    model = sigma_bands.SigmaBands
    error: float
    error_reach: float
    distances: PerFeature
    distance_reach: PerFeature
    rows: float
    every: int | None
    window_rows: int | None


class TargetSums(Record):
    model = baseline.TargetSums
    sums: PerBin
    rows: PerBin
    by_score: Annotated[Array, "f 20"]


class History(Record):
    model = baseline.History
    rows: Annotated[Array, "i windows"]
    errors: Annotated[Array, "f 3 windows"]
    spans: Annotated[Array | None, "i 2 windows"]
    indexes: Annotated[Array | None, "i windows"]


class Traffic(Record):
    model = traffic.Traffic
    slowest: int
    every: int
    lead: int
    tail: int
    rows: float
    same_time: float
    same_values: float
    same_event: float


class Band(Record):
    model = model_baseline.Band
    name: str
    centre: float
    noise: float
    between: float
    reach: float
    rows: float
    windows: int


class Bands(Record):
    model = model_baseline.Bands
    bands: tuple[Band, ...]


class ModelBaseline(Record):
    model = model_baseline.ModelBaseline
    whole: Bands
    segments: tuple[Bands | None, ...]


class File(Record):
    source: Settings
    encoder: Encoder
    totals: Totals
    yardstick: Calibration
    scales: OtherWindowSizes | None
    bands: SigmaBands
    sample: Annotated[Array, "u features sampled"]
    sample_concept: Annotated[Array | None, "f sampled"]
    concepts: TargetSums | None
    trends: Annotated[Array, "f _ features 3"]
    history: History
    longest_gap: int
    notes: tuple[str, ...]
    conventions: Conventions | None = None
    detectors: tuple[str, ...] | None = None
    traffic: Traffic | None = None
    model_bands: ModelBaseline | None = None
