"""What a monitor says of an embedding."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from streamdrift.encoder.regions import POINT_GRID
from streamdrift.errors import ConfigError, InputError
from streamdrift.evaluation import WindowEvaluator
from streamdrift.reference import Reference
from streamdrift.reference.rebasing import AcceptedWindows, rebase
from streamdrift.sketches import Summary
from tests.embeddings.topics import TOPICS, vectors
from tests.watching import Watch, kinds, to_batch, to_monitor

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 400


@cache
def watch():
    return Watch({"v": vectors(0, 30 * ROWS)}, ROWS)


def assess(values):
    """Assess a window whose rows' ids are their numbers."""
    batch = replace(watch().batch({"v": values}), id=pl.Series(map(str, range(len(values)))))
    return watch().evaluator.assess(watch().reference.summarize(batch))[0]


def flagged(watch, windows):
    return sum(watch.assess({"v": each}).status == "drift" for each in windows)


@pytest.mark.parametrize(("rows", "count"), [(40, 100), (ROWS, 100), (40_000, 1)])
def test_calm_windows_of_any_size_seldom_drift(rows, count):
    assert flagged(watch(), (vectors([1, at], rows) for at in range(count))) <= count // 50


@pytest.mark.parametrize(("rows", "dimensions"), [(60, 96), (600, 2), (600, 4_096)])
def test_a_short_reference_does_not_flatter_its_own_rows(rows, dimensions):
    short = Watch({"v": vectors(0, rows, dimensions=dimensions)}, 100)
    assert flagged(short, (vectors([1, at], 100, dimensions=dimensions) for at in range(20))) <= 1
    assert flagged(short, [-vectors(2, 100, dimensions=dimensions)]) == 1


def test_a_new_topic_is_one_finding_with_its_share_and_some_of_its_rows():
    assessment = assess(vectors(1, ROWS, new=0.18))
    (finding,) = assessment.findings
    assert (finding.kind, finding.features) == ("region", ["v"])
    now, before = map(float, re.findall(r"([\d.]+)%", finding.message))
    assert now - before == pytest.approx(18, abs=3) and before < now / 3
    assert finding.examples and all(int(each) < 0.18 * ROWS for each in finding.examples)
    assert repr(finding.examples[0]) in finding.message
    assert list(assessment.features) == ["v"] and assessment.features["v"].alert
    assert assessment.shift.magnitude == pytest.approx(0.18, abs=0.06)


def test_the_distance_grows_with_the_new_topic():
    found = [assess(vectors(1, ROWS, new)).features["v"].jensen_shannon for new in (0, 0.2, 0.5, 1)]
    assert found == sorted(found) and found[0] < 0.15 and found[-1] > 0.7


def test_a_topic_that_vanishes_is_told_without_examples():
    (finding,) = assess(vectors(1, 2_000, mix=np.r_[0, np.ones(11) / 11])).findings
    now, before = map(float, re.findall(r"([\d.]+)%", finding.message))
    assert now < before / 2 and finding.examples == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda matrix: matrix[:, ::-1], "far from the usual ones"),
        (lambda matrix: matrix * 3, "100.0% of rows have an unusually large norm"),
        (lambda matrix: matrix[[0] * ROWS], "100.0% of rows lie"),
    ],
    ids=["another model", "not normalized", "frozen"],
)
def test_a_broken_pipeline_is_found(change, words):
    (finding,) = assess(change(vectors(1, ROWS))).findings
    assert words in finding.message


def test_a_window_without_a_usable_vector_says_so():
    (finding,) = assess(np.zeros((ROWS, 96))).findings
    assert finding.kind == "missing" and "100.0% all zeros" in finding.message


@pytest.mark.parametrize("rule", ["calibrated", "three_sigma"])
def test_any_other_vector_is_a_change_from_a_constant(rule):
    same = vectors(0, 1).repeat(1_000, axis=0)
    constant = Watch({"v": same}, 100, thresholds={"rule": rule})
    assert flagged(constant, [same[:100]]) == 0
    assert kinds(constant.assess({"v": np.r_[same[:80], vectors(1, 20)]})) == ["region"]


def test_rounding_is_no_drift_even_where_vectors_repeat():
    def repeating(seed, rows):
        return vectors(0, 8)[np.random.default_rng(seed).integers(8, size=rows)]

    few = Watch({"v": repeating(0, 4_000)}, 200)
    assert flagged(few, (repeating(at, 200).astype(np.float16) for at in range(1, 11))) == 0
    assert flagged(watch(), [vectors(1, 10_000).round(3)]) == 0


def test_windows_may_wander_as_the_reference_did():
    def wandering(seed, new=0.0):
        return vectors(seed, ROWS, new, mix=np.random.default_rng(seed).dirichlet([5] * TOPICS))

    tolerant = Watch({"v": np.concatenate([wandering(at) for at in range(30)])}, ROWS)
    later = [wandering(at) for at in range(30, 130)]
    assert flagged(tolerant, later) <= 2 and flagged(watch(), later[:10]) > 5
    assert flagged(tolerant, [wandering(at, new=0.2) for at in range(5)]) == 5


@pytest.mark.parametrize(
    "draw",
    [lambda seed: vectors(seed, ROWS, new=0.3), lambda seed: vectors(seed, ROWS)[:, ::-1]],
    ids=["a new topic", "another model"],
)
def test_an_accepted_change_is_calm_and_the_next_is_found(draw):
    monitor, reference = watch().monitor, watch().reference
    summaries = [watch().summarize({"v": draw(at)}) for at in range(1, 46)]
    accepted = AcceptedWindows(summaries[:5], [None] * 5, (), ())
    baseline = rebase(monitor, reference, reference.baseline, accepted)
    evaluator = WindowEvaluator(reference, monitor, baseline)
    assert sum(evaluator.assess(each)[0].status == "drift" for each in summaries[5:]) <= 1
    assert evaluator.assess(watch().summarize({"v": -draw(0)}))[0].status == "drift"


def test_each_of_several_embeddings_is_judged_beside_other_features_and_in_segments():
    def columns(seed, rows, new=0.0):
        rng = np.random.default_rng(seed)
        return {
            "x": rng.standard_normal(rows),
            "kind": rng.choice(["a", "b"], rows),
            "query": vectors([seed, 1], rows),
            "image": vectors([seed, 2], rows, new, dimensions=600),
            "segment": np.where(np.arange(rows) % ROWS < ROWS / 4, "app", "web"),
            "score": rng.random(rows),
        }

    both = Watch(columns(0, 10 * ROWS), ROWS, reconstruction={"encoding": "standard"})
    assert both.assess(columns(1, ROWS)).status == "ok"
    assessment = both.assess(columns(2, ROWS, new=0.2))
    assert {name for name, each in assessment.features.items() if each.alert} == {"image"}
    assert kinds(assessment)[0] == "region"
    assert [each.status for each in assessment.segments.values()] == ["ok", "drift"]


def test_summaries_of_any_split_add_up_to_the_same_bytes():
    batch = watch().batch({"v": vectors(1, ROWS, new=0.2)})
    batch = replace(batch, id=pl.Series([f"r{at % 300}" if at % 7 else None for at in range(ROWS)]))
    pieces = np.split(np.random.default_rng(0).permutation(ROWS), [1, 150, 150])
    stored = (watch().reference.summarize(batch[piece]).to_bytes() for piece in pieces)
    merged, whole = (
        Summary.total(map(Summary.from_bytes, stored)),
        watch().reference.summarize(batch),
    )
    assert merged.examples == whole.examples and len(whole.to_bytes()) < 32_000
    for name, part in whole.parts.items():
        np.testing.assert_array_equal(merged.parts[name], part)


def test_a_saved_reference_judges_alike_and_holds_no_row(tmp_path):
    watch().reference.save(path := tmp_path / "v.reference")
    loaded, summary = Reference.load(path), watch().summarize({"v": vectors(1, ROWS, new=0.1)})
    again = WindowEvaluator(loaded, watch().monitor).assess(summary)[0]
    assert again == watch().evaluator.assess(summary)[0]
    (regions,) = loaded.encoder.binning.regions
    points = regions.sphere.project(to_batch({"v": vectors(0, 30 * ROWS)}).embeddings[0])[0]
    assert (points @ np.vstack(regions.prototypes).T.astype(np.float32)).max() < 0.9 * POINT_GRID
    with pytest.raises(ConfigError, match=r"input\.embeddings has changed.*'w' is new"):
        loaded.check(to_monitor({"w": vectors(0, 1)}, ROWS))


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        (np.ones((40, 4_097)), "4,097 dimensions, over the limit of 4,096"),
        (np.zeros((40, 8)), "usable in 0 rows"),
        (np.full((40, 8), np.nan), "not a flat array of finite numbers"),
    ],
)
def test_a_fit_refuses_what_is_no_embedding(matrix, words):
    with pytest.raises(InputError, match=words):
        Watch({"v": matrix})
