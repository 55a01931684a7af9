"""Which runs of windows make an incident."""

import pytest

from streamdrift.alerts.reconciler import AlertReconciler, ReconcilerState
from streamdrift.alerts.state_machine import AlertStateMachine
from streamdrift.alerts.verdict import WindowVerdict
from streamdrift.records.batch import Batch
from streamdrift.records.events import Window
from streamdrift.records.measures import Finding, Shift
from tests.driver import Driver, make_monitor, minute, shop_reference

WINDOWS = {
    ".": ("ok", 0.5, "info"),
    "b": ("drift", 1.1, "info"),
    "L": ("drift", 4.0, "warning"),
    "C": ("drift", 4.0, "critical"),
    "?": ("insufficient_data", None, "info"),
}


def alerts_under(windows, **settings):
    """Draw the alerts under the windows: F for firing, R for resolved."""
    machine = AlertStateMachine(
        make_monitor(alerts={"slow_drift": False, **settings}), shop_reference(), "g"
    )
    line = ""
    for index, mark in enumerate(windows):
        status, strength, severity = WINDOWS[mark]
        findings = [Finding("location", ["x"], "x rose")]
        window = Window(None, None, 100, index)
        verdict = WindowVerdict(
            index, window, status, strength, severity, findings, Shift(), [], 0, 0
        )
        line += "".join(alert.state[0].upper() for alert in machine.step(verdict)) or " "
    return line


@pytest.mark.parametrize(
    ("windows", "alerts", "settings"),
    [
        ("..b..b.b..", "          ", {}),
        ("..bbbb....", "   F   R  ", {}),
        ("..L.......", "  F R     ", {}),
        ("LL.L.LL..L", "F       RF", {}),
        ("bbCbCCCC..", " F   F   R", {}),
        ("CCCLLCCC..", "F        R", {}),
        ("b??b.???..", "   F    R ", {}),
        ("LL.LLL....", "     F  R ", {"fire_after": 3, "resolve_after": 3}),
        (".b.b......", " FRFR     ", {"fire_after": 1, "resolve_after": 1}),
    ],
)
def test_streaks(windows, alerts, settings):
    assert alerts_under(windows, **settings) == alerts


def test_both_ends_share_an_incident_and_the_first_says_why():
    driver = Driver()
    driver.feed(Batch.concat([minute(i, shift=2 * (i in (1, 2, 3))) for i in range(8)]))
    driver.wait()
    firing, resolved = driver.alerts()
    assert firing.incident == resolved.incident
    assert firing.id != resolved.id
    assert firing.summary.startswith("Drift: x rose")
    assert firing.window == driver.results[1].window
    assert not driver.alerts("slow_drift")


def test_a_revision_withdraws_the_alert_that_it_clears():
    driver = Driver(partitions=2)
    driver.feed(minute(0, 40, shift=3), 0)
    driver.wait()
    assert driver.states() == ["firing"]
    driver.restart()
    driver.feed(minute(0, 20_000), 1)
    driver.wait()
    assert driver.results[0].status == "ok"
    assert driver.states() == ["firing", "resolved"]
    assert "Withdrawn" in driver.alerts()[1].summary


def test_a_revision_that_undoes_a_resolution_fires_again_under_a_new_id():
    driver = Driver(partitions=2, monitor=make_monitor(alerts={"resolve_after": 1}))
    driver.feed(Batch.concat([minute(0, shift=3), minute(1)]), 0)
    driver.wait()
    driver.feed(minute(1, 1_000, shift=3), 1)
    driver.wait()
    assert driver.states() == ["firing", "resolved", "firing"]
    assert len({alert.incident for alert in driver.alerts()}) == 1
    assert len({alert.id for alert in driver.alerts()}) == 3


def test_a_revision_that_makes_an_incident_critical_fires_it_again():
    monitor = make_monitor(alerts={"slow_drift": False})
    reconciler = AlertReconciler(monitor, shop_reference(), "g", ReconcilerState())
    alerts = []
    for rows, severity in [(100, "warning"), (150, "critical"), (160, "critical")]:
        window = Window(None, None, rows, 0)
        verdict = WindowVerdict(
            0, window, "drift", 4.0, severity, [], Shift(), [[0, 0, 0]] * 3, 0, 0
        )
        reconciler.record(verdict, live=False)
        alerts += reconciler.announce(1, trusted=lambda verdict: verdict)
    assert [alert.severity for alert in alerts] == ["warning", "critical"]
    assert len({alert.id for alert in alerts}) == 2
    assert len({alert.incident for alert in alerts}) == 1


def test_an_incident_that_fires_in_an_earlier_window_after_its_end_is_not_left_open():
    monitor = make_monitor(alerts={"slow_drift": False})
    reconciler, alerts = AlertReconciler(monitor, shop_reference(), "g", ReconcilerState()), []
    for marks in ("L?L..", "LCC.."):
        for index, mark in enumerate(marks):
            status, strength, severity = WINDOWS[mark]
            window = Window(None, None, 100, index)
            fields = index, window, status, strength, severity, [], Shift(), [], 0, 0
            reconciler.record(WindowVerdict(*fields), live=False)
        alerts += reconciler.announce(5, trusted=lambda verdict: verdict)
    assert [alert.state for alert in alerts] == ["firing", "resolved", "firing", "resolved"]
    assert len({alert.id for alert in alerts}) == 4


def test_a_high_share_of_bad_records_raises_data_quality():
    driver = Driver()
    for index, junk in enumerate([2, 40, 0, 0, 0]):
        driver.feed(minute(index), junk=junk)
    driver.wait()
    firing, resolved = driver.alerts("data_quality")
    assert firing.summary == "25% of 160 records were bad: 40 rejected. Leading reasons: junk (40)."
    assert resolved.state == "resolved"


def test_a_stream_of_nothing_but_bad_records_raises_data_quality():
    driver = Driver(now=0)
    for _ in range(12):
        driver.feed(minute(0, 0), junk=5)
        driver.wait(1)
    assert driver.states("data_quality") == ["firing"]
    assert "shop.drift.rejected" in driver.alerts("data_quality")[0].summary
