"""Accepts and mutes on Apache Kafka, through the commands and the API."""

import json

import pytest

import streamdrift as api
from tests.commands import streamdrift
from tests.waiting import eventually
from tests.worker.fleet import assert_same, minutes

pytestmark = pytest.mark.kafka


def test_an_accept_and_a_mute_hold_through_a_kill_and_in_a_replay(fleet_of):
    fleet, sent = fleet_of(), 0

    def play(windows, shift, blank=False):
        nonlocal sent
        events = minutes(sent, sent + windows, shift=shift)
        if blank:
            events[::2] = [json.dumps(json.loads(it) | {"c0": None}).encode() for it in events[::2]]
        fleet.send(events)
        sent += windows
        fleet.expect_rows([200] * sent)

    def told(count):
        found = eventually(lambda: len(alerts := fleet.alerts()) >= count and alerts)
        return [(each["state"], min(each["features"], key="score".__eq__)) for each in found]

    worker = fleet.start()
    play(6, shift=20)
    assert told(1) == [("firing", "x0")]
    said = streamdrift("accept", fleet.file, "--why", "New sensors").stderr
    assert said.startswith("Accepted 1,000 rows in 5 windows") and "no longer fit x0" in said
    assert told(2)[1] == ("resolved", "x0")
    assert fleet.alerts()[1]["summary"].endswith(": New sensors")

    streamdrift("mute", fleet.file, "--feature", "c0", "--for", "1h", "--why", "Fix in review")
    worker.kill()
    fleet.start()
    play(3, shift=20, blank=True)
    assert [each["findings"][0]["features"] for each in fleet.results()[6:]] == [["c0"]] * 3
    shown = eventually(lambda: api.status(fleet.file)[0].health == "ok" and api.status(fleet.file))[
        0
    ]
    assert (shown.baseline.why, shown.mutes[0].feature, shown.incidents) == (
        "New sensors",
        "c0",
        [],
    )
    assert api.unmute(fleet.file) == f"Unmuted {fleet.name}."
    assert told(3)[2] == ("firing", "c0")

    api.undo_accept(fleet.file)
    play(2, shift=20, blank=True)
    assert told(4)[3] == ("firing", "x0")
    results, alerts, _ = fleet.replay()
    # A window that was judged while the undo was on its way has been issued again.
    assert_same(*([it | {"revision": 0} for it in each] for each in (fleet.results(), results)))
    assert_same(fleet.alerts(), alerts)


def test_mistakes_are_named(fleet_of):
    file = fleet_of().file
    for mistake, message in [
        (lambda: api.mute(file, "soon"), "'soon' is not a duration"),
        (lambda: api.mute(file, "1h", features="x9"), "no feature 'x9'"),
        (lambda: api.accept(file, why="y" * 501), "over 500 characters"),
        (lambda: api.accept(file, start="2023-01-01"), "has never run"),
    ]:
        with pytest.raises(api.ConfigError, match=message):
            mistake()
