import re
from pathlib import Path
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from streamdrift.records.events import Result, Window
from streamdrift.records.measures import Feature, Metrics, Performance, Shift
from streamdrift.worker.metrics import HELP, registry
from streamdrift.worker.status import MonitorStatus


def scrape(**status):
    monitor, reference = SimpleNamespace(name="loans"), SimpleNamespace(hash="abc")
    text = generate_latest(registry([MonitorStatus(monitor, reference, **status)])).decode()
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    return [sample for sample in samples if sample.name.startswith("streamdrift_")]


def test_a_worker_that_judges_nothing_says_nothing_of_drift():
    names = {sample.name.removeprefix("streamdrift_") for sample in scrape()}
    assert names == {"monitor_info", "ready", "blind", "standby", "evaluating"}


def test_a_features_name_stays_one_label_and_what_is_unknown_is_absent():
    name = 'a"} 1\nstreamdrift_ready{monitor="x\\'
    ids = {"id": "a", "revision": 1, "final": True, "monitor": "loans", "reference": "abc"}
    features = {name: Feature(psi=0.5)}
    result = Result(status="ok", window=Window(None, None, 1), features=features, **ids)
    found = {s.name: s.value for s in scrape(latest=result) if s.labels.get("feature") == name}
    assert found == {"streamdrift_feature_drift": 0, "streamdrift_feature_psi": 0.5}


def test_effects_and_margins_have_gauges_of_their_own():
    ids = {"id": "a", "revision": 1, "final": True, "monitor": "loans", "reference": "abc"}
    result = Result(
        status="ok",
        window=Window(None, None, 1),
        features={"x": Feature(directional_effect=0.03)},
        shift=Shift(0.9, usual_magnitude=0.95, target_margin=0.02),
        performance=Performance(Metrics(accuracy=0.8), margin=Metrics(accuracy=0.01)),
        **ids,
    )
    found = {s.name.removeprefix("streamdrift_"): s.value for s in scrape(latest=result)}
    assert (found["performance"], found["performance_margin"]) == (0.8, 0.01)
    assert (found["shift_usual_magnitude"], found["shift_target_margin"]) == (0.95, 0.02)
    assert found["feature_directional_effect"] == 0.03


def test_the_docs_list_every_metric():
    page = (Path(__file__).parents[2] / "docs/reference/observability.md").read_text(
        encoding="utf-8"
    )
    assert set(re.findall(r"^\| `streamdrift_(\w+)`", page, re.MULTILINE)) == set(HELP)
