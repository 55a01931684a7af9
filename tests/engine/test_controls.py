"""Accepts and mutes, as an evaluator follows them and a replay honours them."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from streamdrift.config.base import SECOND
from streamdrift.engine import StreamEvaluator, baselines
from streamdrift.errors import ConfigError
from streamdrift.records.batch import Batch
from streamdrift.records.controls import Mute, Undo
from streamdrift.records.events import Alert
from tests.driver import (
    Driver,
    assert_same,
    assert_same_rows,
    backtest,
    make_monitor,
    minute,
    shop_reference,
)

ROWS = 600


def window(index, x=0.0, y_missing=False):
    batch = minute(index, ROWS, shift=x)
    if y_missing:
        batch.numeric[1, ::2] = np.nan
    return batch


class Stream:
    """A live stream, whose windows pass with the clock."""

    def __init__(self, **settings):
        self.driver = Driver(monitor=make_monitor(**settings), now=0)
        self.batches = []

    def play(self, windows, **faults):
        for _ in range(windows):
            self.batches.append(window(len(self.batches), **faults))
            self.driver.wait_until(60 * len(self.batches) - 1)
            self.driver.feed(self.batches[-1])
            self.driver.wait(12, step=4)
            if len(self.batches) % 5 == 0:
                self.driver.restart()
        return self

    def mute(self, feature, seconds):
        now = self.driver.now
        self.driver.give(mute := Mute(f"m{now}", now, "ana", "", feature, now + seconds * SECOND))
        return mute

    def told(self):
        return [(each.state, *each.features) for each in self.driver.alerts()]

    def assert_equals_a_replay(self):
        driver = self.driver
        controls = [*driver.controls.values()], driver.evaluator.controls.spans
        rows = Batch.concat(self.batches)
        results, alerts = backtest(rows, driver.monitor, driver.reference, controls)
        assert_same_rows(driver.results, results)
        live = [it for it in driver.events if isinstance(it, Alert) and it.kind != "no_data"]
        assert_same(live, alerts)


def test_an_accept_resolves_its_incident_at_once_and_leaves_the_others():
    stream = Stream().play(3).play(4, x=1).play(3, x=1, y_missing=True)
    accept = stream.driver.accept(["x"], why="A new market")
    assert stream.told() == [("firing", "x"), ("firing", "y"), ("resolved", "x")]
    assert stream.driver.alerts()[-1].summary == "Accepted as the new normal by ana: A new market"
    assert (accept.oldest, accept.windows, accept.first) == (4, 3, 10)

    stream.play(3, x=1, y_missing=True).play(6, x=1)
    assert stream.told()[3:] == [("resolved", "y")]
    assert [each.baseline for each in stream.driver.results[9:11]] == [None, accept.id]
    assert {each.status for each in stream.driver.results[13:]} == {"ok"}
    stream.assert_equals_a_replay()


def test_an_evaluator_that_was_just_restored_knows_its_incidents_and_its_place():
    driver = Stream().play(2).play(4, x=1).driver
    snapshot, settings = driver.evaluator.snapshot(), (driver.monitor, driver.reference)
    driver.evaluator = StreamEvaluator(*settings, driver, snapshot, 0, driver.controls.get)
    assert driver.accept(deliver=False).windows == 3
    driver.give(Mute("m", driver.now, "ana", "", None, driver.now + SECOND))
    assert driver.evaluator.controls.spans["m"].after == 5


def test_an_accept_from_far_ahead_of_the_stream_resolves_nothing():
    stream = Stream().play(2).play(3, x=1)
    stream.driver.give(structs.replace(stream.driver.accept(deliver=False), first=500_000))
    assert stream.play(2, x=1).told() == [("firing", "x")]


def test_an_undo_brings_the_incident_back():
    stream = Stream().play(2).play(4, x=1)
    accept = stream.driver.accept()
    stream.play(3, x=1)
    stream.driver.give(Undo("u", stream.driver.now, "ana", "", accept.id, 9))
    stream.play(2, x=1)
    assert stream.told() == [("firing", "x"), ("resolved", "x"), ("firing", "x")]
    assert [each.status for each in stream.driver.results[6:]] == ["ok"] * 3 + ["drift"] * 2
    stream.assert_equals_a_replay()


def test_a_window_that_was_judged_while_an_accept_was_on_its_way_is_judged_again():
    stream = Stream().play(2).play(4, x=1)
    accept = stream.driver.accept(deliver=False)
    stream.play(1, x=1).driver.give(accept)
    stream.play(1, x=1).driver.wait(60)
    assert [each.status for each in stream.driver.results[5:]] == ["drift", "ok", "ok"]
    assert stream.told() == [("firing", "x"), ("resolved", "x")]


def test_an_accept_needs_an_incident_or_a_range():
    driver = Stream().play(5).driver
    with pytest.raises(ConfigError, match=r"no open incident of drift in x.*--from"):
        driver.accept(["x"])
    with pytest.raises(ConfigError, match=r"No whole, judged window.*kept from 1970-01-01 00:00"):
        driver.accept(start=600 * SECOND)
    assert driver.accept(start=60 * SECOND, stop=200 * SECOND).windows == 2


def test_a_mute_holds_back_its_feature_alone_and_what_still_holds_fires_when_it_ends():
    stream = Stream().play(2)
    mute = stream.mute("x", 330)
    stream.play(3, x=1).play(2, x=1, y_missing=True)
    assert stream.told() == [("firing", "y")]
    assert [each.features for each in stream.driver.evaluator.firing] == [["y"]]
    stream.play(2, x=1, y_missing=True)
    fired = stream.driver.alerts()[-1]
    assert stream.told() == [("firing", "y"), ("firing", "x")]
    assert 0 <= stream.driver.clocks[fired.id, fired.revision] - mute.until / SECOND < 35
    stream.assert_equals_a_replay()

    unmuted, _ = backtest(
        Batch.concat(stream.batches), stream.driver.monitor, stream.driver.reference
    )
    assert_same_rows(stream.driver.results, unmuted)


def test_an_incident_that_ends_within_a_mute_is_never_heard_of():
    stream = Stream(alerts={"silence": "2m"}).play(2)  # Its rows come once a minute.
    stream.mute(None, 400)
    stream.play(2, x=1).play(7)
    assert not [each for each in stream.driver.events if isinstance(each, Alert)]
    stream.assert_equals_a_replay()


def test_the_end_of_an_incident_that_was_told_is_not_held_back():
    stream = Stream().play(2).play(2, x=1)
    stream.mute(None, 3_600)
    assert stream.play(3).told() == [("firing", "x"), ("resolved", "x")]


def test_a_mute_can_be_ended_early():
    stream = Stream().play(2)
    mute = stream.mute(None, 3_600)
    stream.play(2, x=1).driver.give(Undo("u", stream.driver.now, "ana", "", mute.id))
    assert stream.told() == [("firing", "x")]
    stream.play(1, x=1).assert_equals_a_replay()


def test_a_rolling_baseline_follows_a_trend_and_equals_a_backtest():
    stream = Stream(baseline={"every": "8m"})
    for index in range(48):
        stream.play(1, x=0.008 * index)
    assert stream.told() == []
    assert len({each.baseline for each in stream.driver.results}) == 6
    stream.assert_equals_a_replay()
    _, fixed = backtest(Batch.concat(stream.batches), make_monitor(), stream.driver.reference)
    assert "drift" in {each.kind for each in fixed}


def test_a_rolling_baseline_never_absorbs_an_open_incident():
    stream = Stream(baseline={"every": "8m"}).play(4).play(30, x=0.6)
    assert stream.told() == [("firing", "x")]
    assert {each.status for each in stream.driver.results[4:]} == {"drift"}


def test_stragglers_change_a_rolling_baseline_as_they_would_a_backtest_s():
    stream = Stream(baseline={"every": "8m"}).play(18)
    late = replace(minute(5, 301, shift=0.1))
    stream.driver.feed(late)
    stream.batches.append(late)
    stream.driver.wait(120)
    results, _ = backtest(
        Batch.concat(stream.batches), stream.driver.monitor, stream.driver.reference
    )
    assert_same_rows(stream.driver.results, results)


def test_a_mute_holds_from_the_first_window_after_a_refit():
    stream = Stream().play(2)
    stream.mute("x", 3_600)
    stream.play(2, x=1).driver.hand_over(shop_reference(seed=1))
    assert stream.play(3, x=1).told() == []


def test_an_undo_goes_back_to_the_roll_that_its_accept_replaced():
    stream = Stream(baseline={"every": "7m"}).play(8).play(3, x=1)
    accept = stream.driver.accept()
    stream.play(5, x=1).driver.give(Undo("u", stream.driver.now, "ana", "", accept.id, 16))
    results = stream.play(2).driver.results
    assert results[17].baseline == results[7].baseline is not None
    stream.assert_equals_a_replay()


@pytest.mark.parametrize("horizon", ["20m", "3d"])
def test_only_the_latest_rolls_are_stored_and_the_rest_are_learned_again(monkeypatch, horizon):
    monkeypatch.setattr(baselines, "_KEPT_ROLLS", 1)
    window = {"every": "60s", "grace": "0s", "idle": "10s", "horizon": horizon}
    stream = Stream(window=window, baseline={"every": "7m"}).play(30)
    driver = stream.driver
    assert len(driver.evaluator.controls.rolls) <= 2
    stream.batches.append(minute(13, 301, shift=0.1))
    driver.feed(stream.batches[-1])
    driver.wait(120, step=10)
    results, _ = backtest(Batch.concat(stream.batches), driver.monitor, driver.reference)
    assert_same_rows(driver.results, results)


def test_a_baseline_that_no_longer_rolls_is_the_reference_s_again():
    stream = Stream(baseline={"every": "7m"}).play(8)
    assert stream.driver.results[-1].baseline
    stream.driver.monitor = make_monitor()
    stream.driver.restart()
    assert stream.play(1).driver.results[-1].baseline is None
