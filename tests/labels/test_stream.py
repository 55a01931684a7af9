"""The join as a worker drives it, on a manual clock: through crashes, refits and silence."""

from dataclasses import replace

import numpy as np
import pytest

import streamdrift
from streamdrift.config.base import DAY, MINUTE, SECOND
from streamdrift.decoding import Decoder
from streamdrift.labels.reading import label_input
from streamdrift.labels.stream import JoinStream
from tests.labels import late
from tests.tasks.models import MODELS


class Joiner:
    """Stands for the topics, and for whichever worker has the join."""

    def __init__(self, task, **blocks):
        self.fitted, self.fingerprint = late.monitor(task, **blocks), "first"
        self.now = (late.START + 400 * late.DAY) * 1_000
        self.rows, self.labels, self.steps, self.results, self.sent = [], [], [], [], []
        self.muted = set()
        self.restart()

    def restart(self):
        monitor = self.fitted.settings
        self.stream = JoinStream(monitor, self.fitted.reference, self.fingerprint, self.steps)
        self.decoders = Decoder(monitor.input), Decoder(label_input(monitor))

    def send(self, rows=None, labels=None):
        self.rows += [] if rows is None else late.encode(rows.drop(columns="label"))
        self.labels += [] if labels is None else late.encode(labels)
        return self.settle()

    def turn(self, limit=10**9, *, seconds=1, dies_before_alerts=False, trouble=None):
        self.now += seconds * SECOND
        stream, state = self.stream, self.stream.state
        rows = self._read(self.rows, state.input.offsets, self.decoders[0], limit)
        stream.add_predictions(rows, self.now)
        labels = self._read(self.labels, state.labels.offsets, self.decoders[1], limit)
        if labels.records:
            stream.add_labels(labels, 0, self.now)
        caught_up = max(rows.records, labels.records) < limit
        self.results += stream.report(
            self.now, caught_up=caught_up, trouble=trouble, muted=self.muted
        )
        if step := stream.step(self.now):
            self.steps.append(step[0])
            self.sent += [] if dies_before_alerts else step[1]
        if dies_before_alerts:
            self.restart()

    def settle(self):
        for seconds in (1, 2, 300):
            self.turn(seconds=seconds)
        return self

    def told(self, kind="performance"):
        first = {alert.id: alert for alert in self.sent if alert.kind == kind}
        return [alert.state for alert in first.values()]

    def _read(self, topic, offsets, decoder, limit):
        values = topic[offsets.get(0, 0) :][:limit]
        offsets[0] = offsets.get(0, 0) + len(values)
        written = np.full(len(values), self.now)
        return replace(decoder.decode(values, written), written=written)


def flipped(rows):
    return late.prompt_labels(rows.assign(label=late.other_label(rows["label"])))


@pytest.mark.parametrize("task", MODELS)
def test_crashes_at_any_point_change_no_result(task):
    random, rows, joiner = np.random.default_rng(0), late.predictions(task, 4), Joiner(task)
    labels = late.unruly_labels(rows)
    joiner.rows = late.encode(rows.sample(frac=1, random_state=0))
    joiner.labels = late.encode(labels)
    for _ in range(25):
        joiner.turn(int(random.integers(1, 200)), seconds=int(random.choice([1, 3, 70])))
        if random.random() < 0.3:
            joiner.restart()
    late.assert_joined(joiner.settle().results, late.pandas_join(task, rows, labels))
    assert joiner.stream.state.used == len(labels)


def test_labels_a_month_late_need_nothing_of_the_input_topic():
    rows = late.predictions("regression", 2)
    joiner, labels = Joiner("regression", labels={"timestamp": None}), late.prompt_labels(rows)
    joiner.send(rows).rows = [b""] * len(rows)
    for _ in range(29):
        joiner.turn(seconds=DAY // SECOND)
    joiner.restart()
    joiner.send(labels=labels[:400]).turn(seconds=DAY // SECOND)
    joiner.send(labels=labels[400:])  # By their records' times, these are over 30 days late.
    late.assert_joined(joiner.results, late.pandas_join("regression", rows, labels[:400]))

    for _ in range(50):
        joiner.turn(seconds=DAY // SECOND)
    joiner.restart()
    assert joiner.stream.tracker.coverage.nbytes == 0


def test_a_restart_repeats_nothing_that_was_stored_as_published():
    rows = late.predictions("binary", 3)
    joiner = Joiner("binary").send(rows, flipped(rows))
    published = len(joiner.results), len(joiner.sent)
    joiner.restart()
    assert (len(joiner.settle().results), len(joiner.sent)) == published == (3, 1)


def test_an_alert_survives_a_crash_just_before_it_is_published():
    rows, joiner = late.predictions("binary", 6), Joiner("binary")
    joiner.send(rows).labels += late.encode(flipped(rows[900:]))
    joiner.turn(seconds=60, dies_before_alerts=True)
    assert joiner.sent == [] and joiner.stream.state.alerts
    # More labels move the episode's start, and it is still the one incident.
    assert joiner.send(labels=flipped(rows[:900])).told() == ["firing"]


def test_corrected_labels_withdraw_an_incident_and_it_can_fire_anew():
    rows, joiner = late.predictions("binary", 2), Joiner("binary", labels={"timestamp": None})
    joiner.send(rows, flipped(rows)).send(labels=late.prompt_labels(rows))
    assert joiner.told() == ["firing", "resolved"]
    assert joiner.sent[-1].summary.startswith("Withdrawn")
    assert joiner.send(labels=flipped(rows)).told() == ["firing", "resolved", "firing"]
    assert len({alert.incident for alert in joiner.sent}) == 2


def test_a_mute_holds_the_alert_back_until_it_ends():
    rows, joiner = late.predictions("binary", 2), Joiner("binary")
    joiner.muted = {None}
    joiner.send(rows, flipped(rows)).restart()
    assert (len(joiner.results), joiner.settle().told()) == (2, [])
    joiner.muted = set()
    assert joiner.settle().told() == ["firing"]


def test_an_incident_outlives_its_windows_and_ends_with_good_ones():
    bad, good = late.predictions("binary", 2), late.predictions("binary", 2, first=2)
    joiner = Joiner("binary").send(bad, flipped(bad))
    joiner.restart()
    joiner.turn(seconds=40 * DAY // SECOND)
    joiner.restart()
    assert (joiner.settle().told(), joiner.stream.tracker.join.waiting) == (["firing"], 0)
    assert joiner.send(good, late.prompt_labels(good)).told() == ["firing", "resolved"]
    assert joiner.sent[0].incident == joiner.sent[-1].incident


def test_waiting_rows_outlive_a_refit_and_are_not_held_to_the_new_reference():
    rows, joiner = late.predictions("binary", 2), Joiner("binary")
    joiner.send(rows).rows = [b""] * len(rows)
    newer = late.predictions("binary", 20)
    joiner.fitted = streamdrift.fit(newer, settings=late.settings("binary"))
    joiner.fingerprint = "second"
    joiner.restart()
    joiner.send(labels=flipped(rows))
    late.assert_joined(joiner.results, late.pandas_join("binary", rows, flipped(rows)))
    assert joiner.told() == []


def test_another_label_field_starts_the_join_again():
    rows = late.predictions("binary", 2)
    joiner = Joiner("binary").send(rows, flipped(rows).assign(audited=rows["label"]))
    joiner.fitted, joiner.results = late.monitor("binary", labels={"label": "audited"}), []
    joiner.restart()
    expected = late.pandas_join("binary", rows, late.prompt_labels(rows))
    late.assert_joined(joiner.settle().results, expected)
    assert joiner.told() == ["firing", "resolved"]


def test_row_count_windows_are_numbered_across_restarts():
    rows = late.predictions("binary", 2)
    joiner = Joiner("binary", window={"every": None, "rows": 250})
    joiner.send(rows[:320]).restart()
    joiner.send(rows[320:], late.prompt_labels(rows[:550]))
    found = [(each.window.index, each.window.rows, each.labelled) for each in joiner.results]
    assert found == [(0, 250, 250), (1, 250, 250), (2, 100, 50)]


def test_steady_traffic_is_reported_once_a_minute():
    rows, joiner = late.predictions("binary", 1), Joiner("binary")
    joiner.send(rows).labels += late.encode(late.prompt_labels(rows))
    began = joiner.now
    while joiner.now - began < 2.5 * MINUTE:
        joiner.turn(1, seconds=2)
    assert len(joiner.results) == 3


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda rows, labels: (rows, labels.assign(outcome="maybe")), "labels cannot be joined"),
        (lambda rows, labels: (rows.assign(id=None), labels), "the row has no id"),
    ],
)
def test_records_that_cannot_be_joined_blind_the_monitor_until_good_ones_come(spoil, said):
    rows, later = late.predictions("binary", 1), late.predictions("binary", 1, first=1)
    joiner = Joiner("binary").send(*spoil(rows, late.prompt_labels(rows)))
    assert said in joiner.sent[0].summary and said in joiner.stream.health.blind
    joiner.send(later, late.prompt_labels(later))
    assert joiner.told("data_quality") == ["firing", "resolved"]
    assert joiner.stream.health.blind is None


def test_labels_that_never_match_raise_no_data():
    rows, joiner = late.predictions("binary", 1), Joiner("binary", labels={"within": "1d"})
    joiner.send(rows, late.prompt_labels(rows.assign(id="other")))
    assert joiner.stream.health.blind is None
    joiner.turn(seconds=DAY // SECOND)
    assert "No label has matched a prediction for 1d" in joiner.stream.health.blind
    assert joiner.send(labels=late.prompt_labels(rows)).told("no_data") == ["firing", "resolved"]


def test_nothing_expires_while_the_labels_cannot_be_read():
    rows, joiner = late.predictions("binary", 1), Joiner("binary")
    joiner.send(rows)
    for _ in range(2):
        joiner.turn(seconds=40 * DAY // SECOND, trouble="There is no topic.")
    assert joiner.stream.health.blind == "There is no topic."
    joiner.send(labels=late.prompt_labels(rows))
    assert [each.labelled for each in joiner.results] == [300]
    assert joiner.told("no_data") == ["firing", "resolved"]
