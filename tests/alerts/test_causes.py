"""An incident for each cause."""

import numpy as np
import polars as pl
import pytest

import streamdrift
from streamdrift.alerts.lifecycle import IncidentState
from streamdrift.alerts.state_machine import AlertStateMachine, StateMachineState
from streamdrift.alerts.verdict import WindowVerdict
from streamdrift.records.batch import Batch
from streamdrift.records.events import Window
from streamdrift.records.measures import Finding, Shift
from tests.driver import Driver, assert_same, backtest, make_monitor, minute, shop_reference

# Each mark's kind, strength and severity. A tilde is a calm feature near its limit.
MARKS = {
    "L": ("location", 4.0, "critical"),
    "l": ("location", 1.1, "info"),
    "S": ("spread", 4.0, "critical"),
    "U": ("unseen", 4.0, "critical"),
    "M": ("missing", 4.0, "warning"),
}


def alerts_of(x, y="", machine=None, **settings):
    """Return each alert's window, state and incident, which is lettered in order of appearance."""
    monitor = make_monitor(alerts={"slow_drift": False, **settings})
    machine, alerts = machine or AlertStateMachine(monitor, shop_reference(), "g"), []
    for index, marks in enumerate(zip(x, y.ljust(len(x), "."), strict=True)):
        findings = [
            Finding(kind, [name], f"{name} changed", strength=strength, severity=severity)
            for name, mark in zip("xy", marks, strict=True)
            if mark in MARKS
            for kind, strength, severity in [MARKS[mark]]
        ]
        strengths = [MARKS[m][1] if m in MARKS else 0.9 if m == "~" else 0.4 for m in marks]
        severity = "critical" if {"L", "S"} & set(marks) else "info"
        status, window = "drift" if findings else "ok", Window(None, None, 100, index)
        fields = index, window, status, max(strengths), severity, findings, Shift(), [], 0, 0
        alerts += machine.step(WindowVerdict(*fields, strengths=[*strengths, 0.4]))
    return alerts


def drawn(alerts):
    letters = dict(zip(dict.fromkeys(each.incident for each in alerts), "ABCD", strict=False))
    return " ".join(
        f"{'+' if each.state == 'firing' else '-'}{letters[each.incident]}{each.window.index}"
        for each in alerts
    )


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        pytest.param("LLLL...", "LLLL...", "+A0 -A5", id="together"),
        pytest.param("LLLL...", ".LLL...", "+A0 -A5", id="one window apart"),
        pytest.param("LLLLLLLL..", "...LL.....", "+A0 +B3 -B6 -A9", id="a new feature"),
        pytest.param("LLLLLLLL..", "...ll.....", "+A0 +B4 -B6 -A9", id="a weak new feature"),
        pytest.param("LLLLLLLL..", "...l.l....", "+A0 -A9", id="flukes"),
        pytest.param("LLLMMLL..", "", "+A0 +B3 -B6 -A8", id="a new kind"),
        pytest.param("LLSUUS..", "", "+A0 -A7", id="another test of the same change"),
        pytest.param("LLLLLLLL..", "~~~~llll..", "+A0 -A9", id="creeping"),
        pytest.param("LL....." * 5 + "." * 5, "", "+A0 -A3 +A7 -A37", id="weekly"),
        pytest.param("L....M..", "", "+A0 -A2 +B5 -B7", id="another kind soon after"),
        pytest.param("L" + "." * 30 + "L..", "", "+A0 -A2 +B31 -B33", id="long after"),
    ],
)
def test_causes(x, y, expected):
    assert drawn(alerts_of(x, y)) == expected


def test_resolve_after_is_exact_when_it_is_set():
    assert drawn(alerts_of("L...L...", resolve_after=2)) == "+A0 -A2 +B4 -B6"


def test_a_mild_cause_does_not_take_a_critical_window_s_severity():
    first, second, over = alerts_of("LLLLLLLL", "...ll...")
    assert (first.severity, second.severity) == ("critical", "info")
    assert (first.features, second.features) == (["x"], ["y"])
    assert over.summary == "No longer seen: y changed."


def test_a_mild_cause_that_comes_back_leaves_its_open_incident_critical():
    alerts = alerts_of("LLLLLLLLL..", "MM...M.....")
    assert drawn(alerts) == "+A0 +A5"
    assert {each.severity for each in alerts} == {"critical"}


def test_an_incident_that_comes_back_names_only_the_features_that_did():
    machine = AlertStateMachine(make_monitor(), shop_reference(), "g")
    alerts_of("L" + "." * 12 + "L", "L", machine)
    assert [each.features for each in machine.firing] == [["x"]]


def test_an_incident_of_the_first_release_began_where_it_fired():
    (alert,) = alerts_of("...L")
    state = StateMachineState({"drift": IncidentState(alert)})
    machine = AlertStateMachine(make_monitor(), shop_reference(), "g", state=state)
    assert machine.beginnings == [(alert, 3)]


def test_a_plain_drift_fires_at_once_though_its_finding_is_a_weak_test_s():
    findings = [Finding("frozen", ["kind"], "kind is stuck", strength=1.1)]
    fields = 0, Window(None, None, 100, 0), "drift", 5.0, "info", findings, Shift(), [], 0, 0
    machine = AlertStateMachine(make_monitor(), shop_reference(), "g")
    (alert,) = machine.step(WindowVerdict(*fields, strengths=[0.4, 0.4, 5.0]))
    assert alert.features == ["kind"]


def test_incidents_survive_restarts_and_equal_a_backtest():
    batches = [minute(index, 300, shift=3 * (index < 9)) for index in range(13)]
    for batch in batches[4:6]:
        batch.numeric[1, ::2] = np.nan
    driver = Driver()
    for batch in batches:
        driver.feed(batch)
        driver.wait()
        driver.restart()
    _, alerts = backtest(Batch.concat(batches), driver.monitor, driver.reference)
    assert_same(driver.alerts(), [each for each in alerts if each.kind == "drift"])
    fired = [each for each in driver.alerts() if each.state == "firing"]
    assert [each.findings[0].features for each in fired] == [["x"], ["y"]]
    assert driver.states().count("resolved") == 2


def test_a_wide_drift_is_one_incident_and_hides_no_other():
    rng, names = np.random.default_rng(0), [f"f{at}" for at in range(40)]
    reference, later = rng.standard_normal((2, 15_000, 40))
    later[1_000:, :30] += np.linspace(0.1, 1, 30)
    later[8_000:, 35] += 0.4
    monitor = streamdrift.fit(pl.DataFrame(reference, names), numeric=names, rows=500)
    alerts = monitor.backtest(pl.DataFrame(later, names)).alerts
    incidents = {each.incident: each for each in alerts[::-1] if each.kind == "drift"}
    last, first = incidents.values()
    assert len(first.features) > 20
    assert last.features == ["f35"]
    assert last.window.index in (16, 17)
