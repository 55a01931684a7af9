from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamdrift.records.events import PerformanceResult
from streamdrift.records.measures import Metrics
from streamdrift.report import Timeline, style, wording
from streamdrift.report.run_summary import RunSummary


@pytest.fixture
def timeline(monitor):
    return Timeline(monitor.settings, monitor.reference, limit=10)


def test_the_highest_revision_holds_in_any_order(timeline, backtest):
    final = backtest.results[0]
    provisional = replace(final, revision=final.revision - 1, final=False, status="drift")
    for result in (provisional, final, provisional, final):
        timeline.add(result)
    assert [(point.result.final, point.status) for point in timeline.points] == [(True, "ok")]
    assert timeline.summary.statuses == {"ok": 1}


def test_a_limit_keeps_the_latest_windows_and_what_still_fires(timeline, backtest):
    for result in reversed(backtest.results):
        timeline.add(result)
    fired, resolved = backtest.alerts[:2]
    timeline.add(fired)
    for number in range(30):
        timeline.add(replace(fired, incident=str(number)))
        timeline.add(replace(resolved, incident=str(number)))
    latest = backtest.results[-10:]
    assert [point.window for point in timeline.points] == [result.window for result in latest]
    assert timeline.summary.statuses == Counter(result.status for result in latest)
    assert list(timeline.summary.incidents) == [fired.incident, *map(str, range(21, 30))]


def test_results_from_before_a_refit_or_another_window_are_left_out(timeline, backtest):
    result = backtest.results[0]
    longer = replace(result.window, end=result.window.end + timedelta(hours=1))
    timeline.add(replace(result, reference="another"))
    timeline.add(replace(result, window=longer))
    assert timeline.points == []


@pytest.mark.parametrize(
    ("calm", "flagged", "drifted"), [(0, 1, True), (9, 1, True), (712, 8, False), (80, 20, True)]
)
def test_windows_without_an_alert_are_drift_only_beyond_chance(monitor, calm, flagged, drifted):
    assert RunSummary(monitor.settings, Counter(ok=calm, drift=flagged)).drifted is drifted


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.25, "250 ms"), (5_400, "1 h 30 min"), (86_401, "1 d"), (0, "0 s")]
)
def test_durations_take_their_two_largest_units(seconds, text):
    assert wording.duration(timedelta(seconds=seconds)) == text


def test_an_incident_that_turns_critical_keeps_its_beginning(timeline, backtest):
    fired = replace(backtest.alerts[0], severity="info")
    again = replace(fired, id="again", severity="critical", window=backtest.results[33].window)
    for alert in (fired, fired, again, again):
        timeline.add(alert)
    (incident,) = timeline.summary.incidents.values()
    assert (incident.severity, incident.alerts) == ("critical", [fired, again])
    assert incident.period == "fired at 2026-03-04 06:00, still firing"


@given(st.lists(st.text("ab", max_size=3).map(lambda it: ("x" * 30).join(f"-{it}-")), unique=True))
def test_labels_differ_where_names_do(names):
    assert len(set(style.labels(names))) == len(names)


def test_late_labels_join_their_window_in_any_order(timeline, backtest):
    result = backtest.results[0]
    same = {name: getattr(result, name) for name in ("id", "monitor", "reference", "window")}
    few, many = (
        PerformanceResult(
            **same, revision=rows, labelled=rows, realized=Metrics(f1=f1), estimated=None
        )
        for rows, f1 in ((10, 0.1), (400, 0.4))
    )
    for event in (many, result, few):
        timeline.add(event)
    (point,) = timeline.points
    assert (point.result.labelled, point.result.performance.realized.f1) == (400, 0.4)
