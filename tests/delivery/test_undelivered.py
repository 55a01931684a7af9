"""Alerts that a destination refuses for good."""

import json
import re

import pytest

from streamdrift.records.events import to_json
from tests.commands import streamdrift
from tests.delivery.endpoints import SECRET, Endpoint, forwarding
from tests.kafka.monitors import alert_of, monitor_on, publish, write_monitor
from tests.kafka.secured import SecuredBroker
from tests.waiting import eventually


def undelivered(monitor_file):
    shown = streamdrift("alerts", monitor_file, "--undelivered", "--json").stdout
    return [json.loads(line) for line in shown.splitlines()]


def accepted_incidents(endpoint):
    """Return the incidents that an endpoint of any kind has accepted, without repeats."""
    return list(dict.fromkeys(re.findall(r"Incident (\d) is", json.dumps(endpoint.accepted))))


def test_every_kind_of_destination_gets_the_rest_and_the_refused_alert_is_kept(
    kafka, monitor, monitor_file
):
    alerts = [alert_of(monitor, number) for number in (1, 2, 3)]
    publish(kafka, monitor, *alerts)
    with (
        Endpoint(refusals={"Incident 2": 409}) as webhook,
        Endpoint(refusals={"Incident 2": 400}) as slack,
        Endpoint(refusals={"Incident 2": 422}) as alertmanager,
    ):
        command = ["alerts", monitor_file, "--no-follow", "--webhook", webhook.url]
        command += ["--slack", slack.url, "--alertmanager", alertmanager.url]
        log = streamdrift(*command, status=1).stderr
        assert [accepted_incidents(each) for each in (webhook, slack, alertmanager)] == [
            ["1", "3"]
        ] * 3
        assert "HTTP 409. Set aside the alert '2-firing'" in log
        assert "Alerts that were refused: 3." in log

        alertmanager.accepted.clear()
        streamdrift(*command)
        assert webhook.ids == ["1-firing", "3-firing"]
        assert accepted_incidents(alertmanager) == ["1", "3"], (
            "The refused reminder must cost no other."
        )

    kept = undelivered(monitor_file)
    assert [each["alert"] for each in kept] == json.loads(to_json([alerts[1]] * 3))
    assert {each["destination"].split("-")[0]: each["reason"] for each in kept} == {
        "webhook": "HTTP 409",
        "slack": "HTTP 400",
        "alertmanager": "HTTP 422",
    }
    assert SECRET not in log + json.dumps(kept)
    shown = streamdrift("alerts", monitor_file, "--undelivered").stdout
    assert re.search(
        r"Incident 2 is firing\.\n  Incident .*\n  Refused by slack-\w+: HTTP 400", shown
    )


def test_refused_alerts_are_resent_once_unless_a_later_alert_replaces_them(
    kafka, monitor, monitor_file
):
    history = [(1, "firing"), (2, "firing"), (3, "firing"), (1, "resolved"), (2, "resolved")]
    publish(kafka, monitor, *(alert_of(monitor, *each) for each in history))
    refusals = {"1 is firing": 400, "2 is": 400, "3 is": 400}
    with Endpoint(refusals=refusals) as endpoint, Endpoint() as other:
        command = ["alerts", monitor_file, "--webhook", endpoint.url]
        streamdrift(*command, "--no-follow", status=1)
        del refusals["1 is firing"], refusals["2 is"]
        streamdrift(*command, "--webhook", other.url, "--undelivered", status=1)
        assert endpoint.ids == ["1-resolved", "2-firing", "2-resolved"]
        assert [each["alert"]["id"] for each in undelivered(monitor_file)] == ["3-firing"]
        refusals.clear()
        streamdrift(*command, "--undelivered")
    assert endpoint.ids[3:] == ["3-firing"]
    assert undelivered(monitor_file) == other.requests == []


def test_a_wrong_url_or_login_sets_nothing_aside_and_makes_no_topic(kafka, monitor, monitor_file):
    publish(kafka, monitor, alert_of(monitor, 1), alert_of(monitor, 2))
    with Endpoint([(401, {}), (403, {}), (200, {}), (404, {})]) as endpoint:
        streamdrift("alerts", monitor_file, "--no-follow", "--webhook", endpoint.url)
    assert endpoint.ids == ["1-firing", "2-firing"]
    assert f"{monitor.name}.drift.undelivered" not in kafka.admin().list_topics(timeout=30).topics


@pytest.mark.usefixtures("java")
def test_without_the_right_to_set_an_alert_aside_it_waits_and_the_log_says_why(tmp_path):
    with SecuredBroker(tmp_path) as broker, Endpoint(refusals={"Incident 1": 400}) as endpoint:
        monitor = monitor_on(broker, "unused", properties=broker.scram("forwarder"))
        topic = f"{monitor.name}.drift.undelivered"
        publish(broker, monitor, alert_of(monitor, 1), alert_of(monitor, 2))
        broker.allow("forwarder", "read", "TOPIC", monitor.topic("alerts"))
        broker.allow("forwarder", "read", "GROUP", f"{monitor.name}.drift.forward", "PREFIXED")
        with forwarding(write_monitor(monitor, tmp_path), "--webhook", endpoint.url) as forwarder:
            broker.create_topic(topic)
            eventually(lambda: f"Cannot look up the topic {topic!r}" in forwarder.log.read_text())
            broker.allow("forwarder", "describe", "TOPIC", topic)
            eventually(lambda: f"Cannot write to the topic {topic!r}" in forwarder.log.read_text())
            assert endpoint.ids == []
            broker.allow("forwarder", "write", "TOPIC", topic)
            eventually(lambda: endpoint.ids == ["2-firing"])
        assert [json.loads(each.value())["alert"]["id"] for each in broker.read(topic)] == [
            "1-firing"
        ]
