"""Each segment's own outputs, and segments that the reference lacks, such as a new version."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import streamdrift
from streamdrift.sketches import Summary
from tests.evaluation.served import joined, rescored, served, shuffled, without
from tests.watching import Watch, kinds

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 1_000
BROKEN = {
    "inverted": lambda p: 1 - p,
    "shuffled": shuffled,
    "stuck": lambda p: np.full(len(p), 0.5),
    "halved": lambda p: p / 2,
    "in percent": lambda p: 100 * p,
    "gone": lambda p: p * np.nan,
}


def version(name, columns):
    return columns | {"segment": np.full(len(columns["x"]), name)}


def unlabelled(name, *arguments, **keywords):
    return version(name, without(served(*arguments, **keywords), "label"))


@cache
def watch():
    return Watch(unlabelled("v1", 0, 20 * ROWS), ROWS)


def with_canary(seed, change=np.asarray, rows=50, **keywords):
    canary = rescored(unlabelled("v2", [seed, 1], rows, **keywords), change)
    return joined(unlabelled("v1", seed, ROWS - rows), canary)


@pytest.mark.parametrize("fault", BROKEN)
def test_a_canary_with_a_twentieth_of_the_traffic_and_a_broken_score_is_named(fault):
    for seed in range(1, 6):
        assessment = watch().assess(with_canary(seed, BROKEN[fault]))
        assert assessment.status == assessment.segments["v2"].status == "drift"
        assert assessment.segments["v1"].status == "ok"
        (finding,) = assessment.findings
        assert (finding.segment, finding.features) == ("v2", ["score"])
        assert finding.message.startswith("where segment is 'v2', the score 'score' ")


def test_a_canary_too_small_for_the_features_tests_is_still_found():
    sound, broken = (
        watch().assess(with_canary(1, f, 20)) for f in (np.asarray, BROKEN["inverted"])
    )
    assert [each.segments["v2"].status for each in (sound, broken)] == [
        "insufficient_data",
        "drift",
    ]


@pytest.mark.parametrize("rows", [50, 500, ROWS])
@pytest.mark.parametrize("retrained", [0, 0.7])
def test_a_healthy_canary_is_named_and_not_flagged(retrained, rows):
    windows = [
        watch().assess(with_canary(seed, rows=rows, retrained=retrained)) for seed in range(1, 31)
    ]
    assert sum(each.status == "drift" for each in windows) <= 1
    assert all(each.segments["v2"].new and each.segments["v2"].rows == rows for each in windows)


def test_a_backtest_fires_for_a_canary_once_it_breaks_and_exports_its_numbers():
    roles = {"score": "score", "prediction": "prediction", "segment_by": "segment"}
    reference = pl.DataFrame(unlabelled("v1", 0, 20 * ROWS))
    monitor = streamdrift.fit(reference, numeric=["x", "y", "z"], rows=ROWS, **roles)
    windows = unlabelled("v1", 1, ROWS), with_canary(2), with_canary(3, BROKEN["inverted"])
    run = monitor.backtest(pl.DataFrame(joined(*windows)))
    (alert,) = run.alerts
    assert (alert.window.index, alert.severity) == (2, "critical")
    assert alert.summary.startswith("Drift: where segment is 'v2', the score 'score' no longer")
    table = run.to_polars()
    assert table["segments.v2.status"].to_list() == [None, "ok", "drift"]
    assert table["segments.v2.mean_score"][1] == pytest.approx(windows[1]["score"][-50:].mean())


def test_a_new_segments_features_are_judged_against_the_whole():
    assessment = watch().assess(with_canary(1, shift=1.5))
    assert (assessment.findings[0].segment, assessment.findings[0].features) == ("v2", ["x"])
    assert "score_given_features" not in kinds(assessment)
    assert assessment.segments["v2"].directional_effect > 0.25


def test_new_segments_are_bounded_and_add_up_however_the_rows_are_batched():
    names = np.array([f"v{at:02}" for at in range(20)])[np.arange(ROWS) % 20]
    batch = watch().batch(unlabelled("", 1, ROWS) | {"segment": names})
    reference = watch().reference
    pieces = np.split(np.argsort(names)[::-1], [1, 130, 700])
    merged = Summary.total(
        Summary.from_bytes(reference.summarize(batch[rows]).to_bytes()) for rows in pieces
    )
    first, second = (
        watch().evaluator.assess(each)[0].segments for each in (merged, reference.summarize(batch))
    )
    assert list(first) == list(second) == [*names[:8], "(other new)"]
    for name, segment in first.items():
        assert (segment.rows, segment.status) == (second[name].rows, second[name].status)
        assert segment.score.mean == pytest.approx(second[name].score.mean)
    assert first["(other new)"].rows == 600


def regions(seed, rows):
    """Four regions, of which the west has higher scores, and some values too rare to be judged."""
    names = np.array(["east", "north", "south", "west"])[np.arange(rows) % 4]
    columns = served(seed, rows, shift=1.0 * (names == "west"))
    return columns | {"segment": np.where(np.arange(rows) % 400 == 0, "isles", names)}


@cache
def regional():
    return Watch(regions(0, 20 * ROWS), ROWS)


def test_each_segment_has_its_own_outputs_effect_and_performance():
    columns = regions(1, ROWS)
    assessment, west = regional().assess(columns), columns["segment"] == "west"
    segment = assessment.segments["west"]
    assert (assessment.status, segment.new) == ("ok", False)
    assert segment.score.mean == pytest.approx(columns["score"][west].mean())
    assert segment.score.mean > assessment.score.mean + 0.1
    assert abs(segment.directional_effect) < 0.05
    right = (columns["prediction"] == columns["label"])[west].mean()
    assert segment.performance.realized.accuracy == pytest.approx(right)
    assert (
        abs(segment.performance.estimated.accuracy - right)
        < 2 * segment.performance.margin.accuracy
    )


def test_a_rare_value_of_the_reference_is_not_new():
    assessment = regional().assess(version("isles", served(1, ROWS)))
    assert "isles" not in assessment.segments


def test_a_fault_is_said_of_its_segment_or_once_of_the_whole():
    columns = regions(1, ROWS)
    north = columns["segment"] == "north"
    for rows, segment in ((north, "north"), (True, None)):
        label = np.where(rows, 1 - columns["label"], columns["label"])
        (finding,) = regional().assess(columns | {"label": label}).findings
        assert (finding.kind, finding.segment) == ("performance", segment)
