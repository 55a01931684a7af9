import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon

from benchmarks.scenarios import Trial

SHAPES = {
    "normal": lambda x: 80 + 20 * x,
    "lognormal": lambda x: np.exp(1.5 * x),
    "mostly zero": lambda x: np.maximum(x - 1, 0),
    "counts": lambda x: np.floor(np.exp(x)),
    "large and narrow": lambda x: 1.7e9 + 100 * x,
}


def measured(before, after, **options):
    trial = Trial(np.array([before], float), len(after), **options)
    return trial.assess(np.array([after], float)).features["x0"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (0.5, 1), (0, 1.5)])
def test_numbers_are_measured_close_to_exactly(rng, shape, shift, scale):
    before, after = shape(rng.normal(size=20_000)), shape(rng.normal(shift, scale, 2_001))
    feature = measured(before, after)
    assert feature.mean == pytest.approx(after.mean(), rel=1e-12)
    assert feature.deviation == pytest.approx(after.std(), rel=1e-6)
    assert feature.median == pytest.approx(np.median(after), abs=0.02 * before.std())
    assert feature.kolmogorov_smirnov == pytest.approx(stats.ks_2samp(before, after)[0], abs=0.01)
    exact = stats.wasserstein_distance(before, after)
    assert feature.wasserstein == pytest.approx(exact, rel=0.02, abs=0.01 * before.std())


def modes(centres, deviation):
    return lambda rng, rows: rng.normal(rng.choice(centres, rows), deviation)


GAPPED = {
    "two modes": modes([0, 4], 0.3),
    "three modes": modes([0, 4, 12], 0.3),
    "two values": modes([0, 4], 0),
    "zero or a mode": lambda rng, rows: rng.normal(4, 0.2, rows) * rng.integers(0, 2, rows),
    "lognormal": lambda rng, rows: rng.lognormal(0, 2, rows),
    "cauchy": lambda rng, rows: rng.standard_cauchy(rows),
}
WITHIN_THE_GAP = (
    lambda rng, rows: rng.uniform(0.8, 3.2, rows),
    lambda rng, rows: 2 + 0.3 * rng.standard_t(2, rows),
    modes([2], 0.1),
    modes([2], 2),
    modes([1, 2, 3], 0),
)


@pytest.mark.parametrize("shape", GAPPED.values(), ids=GAPPED)
def test_wasserstein_is_right_across_gaps_and_heavy_tails(rng, shape):
    before = shape(rng, 6_000)
    trial = Trial(before[None], 2_000)
    for window in WITHIN_THE_GAP:
        after = window(rng, 2_000)
        exact = stats.wasserstein_distance(before, after)
        assert trial.assess(after[None]).features["x0"].wasserstein == pytest.approx(
            exact, rel=0.02
        )


@pytest.mark.parametrize("distance", [-1e6, 1e6])
def test_wasserstein_is_right_far_outside_the_reference(rng, distance):
    before = rng.normal(size=5_000)
    feature = measured(before, before[:1_000] + distance)
    assert feature.wasserstein == pytest.approx(1e6, rel=1e-6)
    assert feature.median == pytest.approx(distance, rel=1e-6)
    assert feature.kolmogorov_smirnov == 1


def test_the_p_value_of_a_number_is_that_of_its_kolmogorov_smirnov_distance(rng):
    feature = measured(rng.normal(size=9_000), rng.normal(0.08, size=1_000))
    exact = stats.kstwo.sf(feature.kolmogorov_smirnov, 900)
    assert feature.p_value == pytest.approx(exact, rel=0.05)


def test_divergences_of_a_number_are_near_those_of_its_densities(rng):
    feature = measured(rng.normal(size=50_000), rng.normal(1, size=50_000))
    divergences = feature.jensen_shannon, feature.hellinger, feature.total_variation, feature.psi
    assert divergences == pytest.approx((0.401, 0.343, 0.383, 1), rel=0.06)


@pytest.mark.parametrize(
    ("before", "after"), [((300, 500, 200), (45, 100, 55)), ((700, 300), (120, 80))]
)
def test_categories_are_measured_exactly(before, after):
    codes = np.arange(len(before))
    feature = measured(codes.repeat(before), codes.repeat(after), categorical=[0])
    p, q = np.divide(before, sum(before)), np.divide(after, sum(after))
    assert feature.jensen_shannon == pytest.approx(jensenshannon(p, q, base=2))
    assert feature.hellinger == pytest.approx(np.sqrt(1 - np.sqrt(p * q).sum()))
    assert feature.psi == pytest.approx(stats.entropy(p, q) + stats.entropy(q, p))
    assert feature.total_variation == pytest.approx(np.abs(p - q).sum() / 2)
    assert feature.l_infinity == pytest.approx(np.abs(p - q).max())
    test = stats.chi2_contingency([before, after])
    assert (feature.chi2, feature.p_value) == pytest.approx((test.statistic, test.pvalue))


def test_disjoint_categories_are_as_far_apart_as_can_be_and_finite():
    feature = measured(np.arange(1_000) % 3, np.full(100, 7), categorical=[0])
    assert (feature.jensen_shannon, feature.hellinger) == pytest.approx((1, 1))
    assert np.isfinite([feature.psi, feature.chi2]).all()


@pytest.mark.parametrize("categorical", [[], [0]])
def test_a_constant_is_no_distance_from_itself(categorical):
    feature = measured(np.full(1_000, 7), np.full(100, 7), categorical=categorical)
    assert (feature.jensen_shannon, feature.psi, feature.p_value) == (0, 0, 1)


@pytest.mark.parametrize("categorical", [[], [0]])
def test_a_feature_that_is_all_missing_has_no_measures(categorical):
    feature = measured(np.arange(1_000) % 3, np.full(100, np.nan), categorical=categorical)
    assert {name for name, value in vars(feature).items() if value is not None} == {
        "alert",
        "strength",
        "missing_rate",
        "invalid_rate",
        "histogram",
    }
