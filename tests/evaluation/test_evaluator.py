from dataclasses import asdict, replace

import numpy as np
import pytest

from streamdrift import schema
from streamdrift.config import Input
from streamdrift.config.base import HOUR
from streamdrift.evaluation import WindowEvaluator
from streamdrift.reference import Reference
from tests.sketches.test_summary import alike
from tests.watching import Watch, to_batch, to_monitor

pytestmark = pytest.mark.filterwarnings("error")


def hours(first, count, rows=200, shift=0.0):
    """The load follows the time of day."""
    rng = np.random.default_rng([first, count])
    time = first * HOUR + np.sort(rng.integers(0, count * HOUR, count * rows))
    load = rng.normal(shift + np.cos(time / HOUR * np.pi / 12))
    return {
        "load": load,
        "size": np.where(rng.random(len(time)) < 0.05 + shift / 20, np.nan, rng.normal(load)),
        "kind": rng.choice(["a", "b", "c"], len(time)),
        "segment": rng.choice(["shop", "web"], len(time), p=[0.85, 0.15]),
        "score": 1 / (1 + np.exp(-load)),
        "time": time,
    }


@pytest.mark.parametrize("rule", ["calibrated", "three_sigma"])
def test_many_windows_are_assessed_as_each_is_alone(rule):
    watch = Watch(hours(0, 120), "1h", thresholds={"rule": rule})
    assert watch.reference.baseline.calibration.whole.seasons is not None
    sizes, shifts = (200, 12, 200, 0, 60), (0, 0, 3)
    windows = [hours(120 + at, 1, sizes[at % 5], shifts[at % 3]) for at in range(150)]
    summaries = list(map(watch.summarize, windows))
    starts = [None if at % 7 == 0 else (120 + at) * HOUR for at in range(150)]
    together = watch.evaluator.assess_many(summaries, starts)
    assert {each.status for each, _ in together} == {"ok", "drift", "insufficient_data"}
    for (assessment, trend), summary, start in zip(together, summaries, starts, strict=True):
        alone, own_trend = watch.evaluator.assess(summary, start)
        assert alike(asdict(assessment), asdict(alone))
        assert alike(trend, own_trend)


def test_another_baseline_judges_the_same_summaries():
    watch = Watch(hours(0, 48), "1h")
    summary, baseline = watch.summarize(hours(48, 1, shift=8)), watch.reference.baseline
    assert watch.evaluator.assess(summary)[0].shift.directional_effect > 0.4
    moved = replace(baseline, totals={**baseline.totals, "outcomes": summary.parts["outcomes"]})
    evaluator = WindowEvaluator(watch.reference, watch.monitor, moved)
    assert evaluator.assess(summary)[0].shift.directional_effect == 0


@pytest.mark.parametrize("encoding", ["ranks", "standard"])
def test_the_order_of_the_kinds_of_feature_changes_nothing(monkeypatch, encoding):
    def assess():
        columns, window = hours(0, 120), hours(120, 1, shift=3) | {"kind": np.full(200, "new")}
        for each in (columns, window):
            each["size"] = np.nan_to_num(each["size"])  # Draws are seeded by a feature's number.
        watch = Watch(columns, "1h", reconstruction={"encoding": encoding})
        assessment = watch.assess(window, 120 * HOUR)
        features = {name: asdict(each) for name, each in assessment.features.items()}
        for each in features.values():
            del each["reconstruction_share"]
        marginal = {
            each.message for each in assessment.findings if each.kind in ("location", "unseen")
        }
        return features, marginal, watch.reference.profile().features

    features, findings, profiles = assess()
    monkeypatch.setattr(schema, "KEYS", dict(reversed(schema.KEYS.items())))
    monkeypatch.setattr(Input, "features", property(lambda self: self.categorical + self.numeric))
    reordered = assess()
    assert list(reordered[0]) == ["kind", "load", "size"]
    assert alike(reordered[0], features) and reordered[1:] == (findings, profiles) and findings


def test_a_loaded_reference_quotes_its_exact_deviation_in_windows_of_another_size(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"x": np.r_[rng.normal(size=5_998), 400, 900]}
    Watch(columns, 200).reference.save(tmp_path / "reference")
    reference = Reference.load(tmp_path / "reference")
    summary = reference.summarize(to_batch({"x": rng.normal(0, 0.5, 1_000)}))
    assessment, _ = WindowEvaluator(reference, to_monitor(columns, 1_000)).assess(summary)
    assert f"deviation {columns['x'].std():.3g} → " in assessment.findings[0].message
