from dataclasses import replace
from threading import Timer

import pytest

from streamdrift.errors import ConfigError
from streamdrift.kafka.following import Follower, follow_alerts, follow_results
from streamdrift.records.events import Alert, Result, Window
from tests.kafka.monitors import alert_of, monitor_on, publish


@pytest.fixture
def monitor(kafka):
    return monitor_on(kafka, kafka.create_topic())


def test_repeats_junk_and_other_monitors_alerts_are_left_out(kafka, monitor):
    first, second = alert_of(monitor, 1), alert_of(monitor, 1, "resolved")
    foreign = alert_of(monitor, 2, monitor="other")
    publish(kafka, monitor, first, b"junk", second, replace(first, revision=900), foreign, second)
    assert list(follow_alerts(monitor, stop_at_end=True)) == [first, second]


def test_a_result_comes_again_only_when_revised_or_made_final(kafka, monitor):
    def result(revision, final):
        window = Window(None, None, revision)
        same = {"id": "a", "monitor": monitor.name, "reference": "abc", "status": "ok"}
        return Result(revision=revision, final=final, window=window, **same)

    versions = [(5, False), (5, False), (9, False), (5, False), (9, True), (9, False), (9, True)]
    publish(kafka, monitor, *(result(*version) for version in versions), role="results")
    seen = [(r.revision, r.final) for r in follow_results(monitor, stop_at_end=True)]
    assert seen == [(5, False), (9, False), (9, True)]


@pytest.mark.parametrize(("start", "expected"), [("latest", "3"), (2, "123"), (99, "0123")])
def test_following_starts_where_asked_and_goes_on(kafka, monitor, start, expected):
    publish(kafka, monitor, *(alert_of(monitor, number) for number in range(3)))
    with Follower(monitor, Alert, start) as follower:
        publish(kafka, monitor, alert_of(monitor, 3))
        seen = ""
        while not seen.endswith("3"):
            seen += "".join(alert.incident for alert in follower.poll())
    assert seen == expected


def test_following_waits_for_the_first_worker(kafka, monitor):
    Timer(0.5, publish, [kafka, monitor, alert_of(monitor, 1)]).start()
    assert next(follow_alerts(monitor)) == alert_of(monitor, 1)


def test_a_monitor_that_never_ran_has_nothing_to_read_to_the_end(monitor):
    with pytest.raises(ConfigError, match=r"no topic .*drift\.alerts.*streamdrift run"):
        list(follow_alerts(monitor, stop_at_end=True))
