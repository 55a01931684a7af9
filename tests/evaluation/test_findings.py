import re

import numpy as np
import pytest

from streamdrift.evaluation.explain import MAX_FINDINGS
from streamdrift.reference.fitting import MAX_SEGMENTS
from streamdrift.wording import figures
from tests.watching import Watch, kinds

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def applicants(rng, rows=2_000, income=80.0, spread=20.0, relation=0.7, north=0.3):
    age, own = rng.standard_normal((2, rows))
    incomes = income + spread * (relation * age + np.sqrt(1 - relation**2) * own)
    return {
        "age": 40 + 10 * age,
        "income": incomes,
        "debt": rng.lognormal(size=rows),
        "region": np.where(rng.random(rows) < north, "north", rng.choice(["east", "west"], rows)),
        "score": 0.05 + 0.25 / (1 + np.exp((incomes - 80) / 10)),
    }


@pytest.fixture(scope="module")
def watch():
    return Watch(applicants(np.random.default_rng(0), 60_000), 2_000)


def test_a_rise_is_told_in_the_users_units_with_its_effect_on_the_target(watch, rng):
    window = applicants(rng, income=100)
    assessment = watch.assess(window)
    message = assessment.findings[0].message
    assert re.fullmatch(r"income rose: mean 80(\.\d)? → (99\.\d|10[01])", message)
    assert re.match(
        r"The expected target rate fell by [67]\.\d percentage points, from 17\.\d% to 10\.\d%",
        assessment.shift.message,
    )
    assert [name for name, each in assessment.features.items() if each.alert] == ["income"]
    assert kinds(assessment) == ["location", "reconstruction"]


@pytest.mark.parametrize(
    ("change", "opening"),
    [
        ({"income": 75}, "income fell: mean"),
        ({"spread": 30}, "income varies more: deviation 20"),
        ({"spread": 12}, "income varies less: deviation 20"),
        ({"north": 0.5}, "region is 'north' more often: "),
    ],
)
def test_each_change_gets_its_own_words(watch, rng, change, opening):
    assert watch.assess(applicants(rng, **change)).findings[0].message.startswith(opening)


def test_a_flipped_relation_names_both_features_and_carries_their_table(watch, rng):
    assessment = watch.assess(applicants(rng, relation=-0.7))
    finding = assessment.findings[0]
    assert (finding.kind, finding.features) == ("correlation", ["age", "income"])
    assert "flipped: rank correlation 0.70 → -0." in finding.message
    before, after = np.array(finding.pair.reference), np.array(finding.pair.window)
    assert before.shape == (len(finding.pair.rows), len(finding.pair.columns)) == (8, 8)
    assert before[0, 0] > 0.05 > 0.005 > after[0, 0]
    shares = {name: each.reconstruction_share for name, each in assessment.features.items()}
    assert shares["age"] + shares["income"] > 0.95
    assert sum(shares.values()) == pytest.approx(1)


def test_the_error_alerts_exactly_when_it_is_outside_its_band(watch, rng):
    errors = [
        watch.assess(applicants(rng, relation=relation)).reconstruction_error
        for relation in np.linspace(0.4, 0.95, 40)
    ]
    assert {error.alert for error in errors} == {True, False}
    assert all(error.alert != (error.lower <= error.value <= error.upper) for error in errors)


def test_findings_beside_a_change_in_the_missing_rate_are_confounded(watch, rng):
    window = applicants(rng)
    window["debt"][window["debt"] > 2] = np.nan
    by_kind = {finding.kind: finding for finding in watch.assess(window).findings}
    assert not by_kind.pop("missing").confounded
    assert by_kind and all(finding.confounded for finding in by_kind.values())


def test_findings_are_few_and_ranked_when_everything_moves(rng):
    watch = Watch({f"x{at}": rng.normal(size=15_000) for at in range(30)})
    assessment = watch.assess({f"x{at}": rng.normal(1 + (at == 17), 1, 500) for at in range(30)})
    assert len(assessment.findings) == MAX_FINDINGS
    assert assessment.findings[0].features == ["x17"]
    assert all(feature.alert for feature in assessment.features.values())


def test_figures_get_the_digits_that_tell_them_apart():
    assert figures(80.06, 99.84) == ["80.1", "99.8"]
    assert figures(52_340.2, 0.012345) == ["52,340", "0.0123"]
    assert figures(1e9 + 0.25, 1e9 + 0.45) == ["1,000,000,000.2", "1,000,000,000.5"]


COUNTRIES = {"US": 0.6, "DE": 0.33, "NZ": 0.05, **{f"rare{at}": 0.001 for at in range(20)}}


def abroad(rng, rows=4_000, shift=0.0, flip=False):
    """Incomes differ by country. The change is confined to NZ."""
    country = rng.choice(list(COUNTRIES), rows, p=list(COUNTRIES.values()))
    columns, there = applicants(rng, rows), country == "NZ"
    if flip:
        columns["age"][there] = 80 - columns["age"][there]
    columns["income"] += 15 * (country == "US") + shift * there
    return columns | {"segment": country}


@pytest.fixture(scope="module")
def segmented():
    return Watch(abroad(np.random.default_rng(0), 120_000), 4_000)


def test_a_shift_in_a_small_segment_is_named_where_the_whole_shows_nothing(segmented, rng):
    assessments = [segmented.assess(abroad(rng, shift=8)) for _ in range(20)]
    named = [a for a in assessments if [f.segment for f in a.findings] == ["NZ"]]
    assert len(named) >= 18
    assert all(each.status == each.segments["NZ"].status == "drift" for each in named)
    assert all(each.segments["US"].status == "ok" for each in named)
    assert named[0].findings[0].features == ["income"]
    assert named[0].findings[0].message.startswith("where segment is 'NZ', income rose: mean")


def test_a_relation_that_flips_in_one_segment_is_named(segmented, rng):
    finding = segmented.assess(abroad(rng, flip=True)).findings[0]
    assert (finding.segment, finding.features) == ("NZ", ["age", "income"])


def test_segments_share_one_budget(segmented, rng):
    assert sum(segmented.assess(abroad(rng)).status == "drift" for _ in range(400)) <= 4


def test_a_shift_everywhere_is_told_once(segmented, rng):
    window = abroad(rng)
    window["debt"] *= 2
    assert {finding.segment for finding in segmented.assess(window).findings} == {None}


def test_rare_and_missing_segments_are_pooled_and_a_new_one_is_named(segmented, rng):
    window = abroad(rng, 300) | {"segment": np.resize(["rare1", "new", None], 300)}
    assert {name: each.rows for name, each in segmented.assess(window).segments.items()} == {
        "(other)": 200,
        "new": 100,
    }


@pytest.mark.parametrize(("values", "judged"), [(100, MAX_SEGMENTS + 1), (10_000, 1)])
def test_segments_are_capped(rng, values, judged):
    columns = {"x": rng.normal(size=30_000), "segment": rng.integers(0, values, 30_000).astype(str)}
    assert len(Watch(columns, 3_000).assess(columns).segments) == judged


def test_a_feature_that_one_segment_never_has_is_noticed_when_it_appears(rng):
    segment = rng.choice(["guest", "member"], 20_000)
    points = rng.normal(size=20_000)
    watch = Watch({"points": np.where(segment == "guest", np.nan, points), "segment": segment})
    swapped = {"points": np.where(segment == "member", np.nan, points), "segment": segment}
    assert {finding.segment for finding in watch.assess(swapped).findings} == {"guest", "member"}


def test_a_frozen_feature_is_said_to_be_stuck(watch, rng):
    window = applicants(rng) | {"debt": np.full(2_000, 1.25)}
    assert watch.assess(window).findings[0].message.startswith("debt is stuck at 1.25")


def test_a_new_value_among_a_numbers_few_is_named(rng):
    watch = Watch({"price": rng.choice([9.99, 19.99, 49.99], 15_000)}, 500)
    (finding, *_) = watch.assess({"price": rng.choice([10.99, 19.99, 49.99], 500)}).findings
    assert re.fullmatch(r"price has new values in 3\d\.\d% of rows, around 10\.99", finding.message)
