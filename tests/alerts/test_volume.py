"""A collapse in the number of rows."""

import numpy as np
import pytest

from streamdrift.alerts.lifecycle import Signal
from streamdrift.alerts.volume import Volume, VolumeState
from streamdrift.config.base import SECOND
from streamdrift.records.events import Window, to_datetime
from streamdrift.reference.fitting import fit
from tests.driver import backtest, make_monitor, rows, shop_reference

HOUR = 3_600
MONITOR = make_monitor({"every": "1h"})
DAY = np.array([8] * 7 + [300] * 12 + [8] * 5)


def hours(counts, first=0):
    rng = np.random.default_rng(len(counts))
    starts = np.repeat(first + np.arange(len(counts)), rng.poisson(counts))
    return rows(HOUR * np.sort(starts + rng.random(len(starts))))


@pytest.fixture(scope="module")
def reference():
    return fit(MONITOR, hours(np.tile(DAY, 4), first=-96))


def volume_alerts(counts, reference):
    results, alerts = backtest(hours(counts), MONITOR, reference)
    assert "drift" not in {each.status for each in results}
    found = [each for each in alerts if each.kind == "volume"]
    return found, [(each.state, each.window.start.timestamp() // HOUR) for each in found]


@pytest.mark.parametrize("scale", [1, 5])
def test_quiet_nights_and_a_sampled_reference_raise_nothing(reference, scale):
    assert volume_alerts(np.tile(DAY, 3) * scale, reference)[1] == []


def test_summer_time_raises_nothing(reference):
    assert volume_alerts(np.r_[DAY, np.roll(DAY, 1), np.roll(DAY, -1)], reference)[1] == []


def test_a_collapse_by_day_fires_and_sets_no_status(reference):
    counts = np.tile(DAY, 2)
    counts[34:38] = 50
    alerts, states = volume_alerts(counts, reference)
    assert states == [("firing", 35), ("resolved", 39)]
    assert alerts[0].summary.startswith("The number of rows has collapsed: ")


def test_a_lasting_collapse_becomes_usual(reference):
    alerts, states = volume_alerts(np.r_[DAY * 6, np.tile(DAY, 4)], reference)
    assert [state for state, _ in states] == ["firing", "resolved"]
    assert "now counts as usual" in alerts[1].summary


def test_a_collapse_that_recovers_only_in_part_becomes_usual_too():
    volume = Volume(shop_reference().baseline.history, HOUR * SECOND, VolumeState())
    said = [
        volume.update(Window(to_datetime(at * HOUR * SECOND), None, count), count)
        for at, count in enumerate([1_000] * 7 + [100] * 2 + [500] * 24)
    ]
    assert [each and each[0] for each in said[7:]] == [
        *[Signal.BAD] * 2,
        *[None] * 22,
        *[Signal.GOOD] * 2,
    ]
    assert "now counts as usual" in said[-1][1]
