"""Rounding, of the values or within the tests, is no drift."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamdrift.encoder.binning import Binning
from streamdrift.encoder.rounding import SPILL_AT_LOAD, allow_for_rounding
from streamdrift.evaluation import WindowEvaluator
from streamdrift.reference import Reference, fitting
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import count
from tests.watching import Watch, to_batch

pytestmark = pytest.mark.filterwarnings("error")

SHAPES = {
    "sevenths": lambda rng, n: rng.integers(0, 8, n) / 7,
    "a hundred values": lambda rng, n: rng.integers(0, 100, n) / 7,
    "a point mass amid others": lambda rng, n: np.where(rng.random(n) < 0.5, 1 / 7, rng.random(n)),
    "capped": lambda rng, n: rng.normal(size=n).clip(-2 / 3, 2 / 3),
    "constant": lambda rng, n: np.full(n, 1 / 7),
    "constant but for arithmetic": lambda rng, n: (lambda x: x + 0.3 - x)(rng.normal(size=n)),
    "uniform": lambda rng, n: rng.random(n),
}
ROUNDINGS = {
    "six decimals": lambda x: x.round(6),
    "five decimals": lambda x: x.round(5),
    "float32": lambda x: x.astype(np.float32).astype(float),
}


def table(seed, rows, change=np.asarray):
    rng = np.random.default_rng(seed)
    return {name: change(shape(rng, rows)) for name, shape in SHAPES.items()}


@pytest.mark.parametrize("rounding", ROUNDINGS.values(), ids=ROUNDINGS)
def test_rounding_either_side_is_no_drift(rounding):
    for before, after in ((np.asarray, rounding), (rounding, np.asarray)):
        assessment = Watch(table(0, 20_000, before), 1_000).assess(table(1, 20_000, after))
        assert assessment.findings == []
        assert all(each.kolmogorov_smirnov < 0.02 for each in assessment.features.values())


def test_a_reference_that_mixes_two_precisions_takes_either():
    exact = {"x": np.random.default_rng(0).integers(0, 8, 6_000) / 7}
    watch = Watch({"x": np.where(np.arange(6_000) % 2, exact["x"], exact["x"].round(6))}, 200)
    assert watch.assess(exact).status == watch.assess({"x": exact["x"].round(6)}).status == "ok"


@pytest.mark.parametrize(
    ("shape", "change"),
    [
        ("sevenths", lambda x: x.round(2)),
        ("sevenths", lambda x: x + 0.04 * x.std()),
        ("sevenths", lambda x: x + 0.04 * x.std() * np.sin(np.arange(len(x)))),
        ("a point mass amid others", lambda x: x.round(3)),
        ("capped", lambda x: x.round(2)),
        ("uniform", lambda x: x + 0.025 * x.std()),
        ("uniform", lambda x: x.round(2)),
    ],
)
def test_moves_below_the_effect_floor_are_no_drift_in_a_huge_window(shape, change):
    rng = np.random.default_rng(0)
    watch = Watch({"x": SHAPES[shape](rng, 200_000)}, 10_000)
    assert watch.assess({"x": change(SHAPES[shape](rng, 200_000))}).findings == []


@pytest.mark.parametrize(("floor", "move"), [(0.05, 0.1), (0.001, 0.01)])
def test_a_move_above_the_effect_floor_is_drift(floor, move):
    x = np.random.default_rng(0).integers(0, 8, 6_000) / 7
    watch = Watch({"x": x}, 200, thresholds={"effect_floor": floor})
    assert watch.assess({"x": x[:200] + move * x.std()}).status == "drift"


def test_one_wild_value_in_the_reference_hides_no_new_values():
    x = np.r_[1e9, np.random.default_rng(0).integers(0, 8, 6_000)]
    assert Watch({"x": x}, 200).assess({"x": x[1:201] + 0.25}).status == "drift"


def test_a_stored_reference_with_narrow_bins_gets_room_and_keeps_its_hash(monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "allow_for_rounding", lambda binning, *_: binning)
    for later in ("fit_probes", "fit_traces"):  # The release that had narrow bins lacked these too.
        monkeypatch.setattr(fitting, later, lambda *_: None)
    monkeypatch.setattr(fitting, "describe_sensitivity", lambda *_: ())
    watch, window = Watch(table(0, 20_000), 1_000), table(1, 1_000, ROUNDINGS["six decimals"])
    assert watch.assess(window).status == "drift"
    watch.reference.save(tmp_path / "first")
    loaded = Reference.load(tmp_path / "first")
    assert (
        WindowEvaluator(loaded, watch.monitor)
        .assess(loaded.summarize(to_batch(window)))[0]
        .findings
        == []
    )
    loaded.save(tmp_path / "second")
    assert Reference.load(tmp_path / "second").hash == loaded.hash == watch.reference.hash


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=12),
    st.sampled_from([0, 0.05, 10]),
)
def test_room_around_any_point_masses_moves_none_of_them(values, floor):
    batch = to_batch({"x": np.repeat(values, 8)})
    binning = Binning.fit(
        FeatureSchema({"numeric": ("x",), "categorical": (), "embedding": ()}), batch
    )
    placed = binning.place(batch)
    with np.errstate(all="raise", under="ignore"):
        wider = allow_for_rounding(binning, count(placed.bins), placed.sums, floor, SPILL_AT_LOAD)
    assert (wider.place(batch).bins == placed.bins).all()


DEPENDENT = {
    "triplets": lambda x, y: [x, x, x],
    "forty copies": lambda x, y: [x] * 40,
    "other units": lambda x, y: [x, 1.8 * x + 32, x / 3],
    "two groups": lambda x, y: [x, x, y, y, y],
    "opposite flags": lambda x, y: [1.0 * (x > 0), 1.0 * (x <= 0)],
    "constants": lambda x, y: [x, 0 * x + 0.1, 0 * x + 1 / 3],
}


@pytest.mark.parametrize("features", DEPENDENT.values(), ids=DEPENDENT)
@pytest.mark.parametrize("encoding", ["ranks", "standard"])
@pytest.mark.parametrize("rule", ["calibrated", "three_sigma"])
def test_an_error_that_is_only_rounding_stays_in_its_band(features, encoding, rule):
    rng = np.random.default_rng(0)

    def columns(rows):
        return {f"x{at}": each for at, each in enumerate(features(*rng.normal(size=(2, rows))))}

    thresholds = {"rule": rule, "effect_floor": 0}
    watch = Watch(columns(3_000), thresholds=thresholds, reconstruction={"encoding": encoding})
    window = {name: ROUNDINGS["float32"](each) for name, each in columns(50_000).items()}
    assert not watch.assess(window).reconstruction_error.alert
    assert not any(error.alert for _, error in watch.reference.profile().history)


def test_rounding_error_is_not_taken_for_overdispersion():
    rng = np.random.default_rng(0)
    x = rng.normal(np.repeat(rng.normal(0, 0.3, 30), 200))
    null = Watch({"x": x, "twin": x, "triplet": x}, 200).reference.baseline.calibration.whole
    steady = null.moments.variance < 1e-10
    assert steady.any() and not null.overdispersion.between[steady][-2:].any()
