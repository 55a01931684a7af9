"""`streamdrift alerts` on a folder of monitors."""

import json
import subprocess

import pytest

from tests.commands import STREAMDRIFT, streamdrift
from tests.delivery.endpoints import Endpoint, forwarding
from tests.kafka.monitors import alert_of, monitor_on, publish, write_monitor
from tests.waiting import eventually


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "monitors").mkdir()
    return tmp_path / "monitors"


@pytest.fixture
def monitors(kafka, folder):
    """Three monitors, of which the last has never run."""
    monitors = [monitor_on(kafka, "input") for _ in range(3)]
    for monitor in monitors:
        write_monitor(monitor, folder).rename(folder / f"{monitor.name}.yaml")
    for number in range(4):
        publish(kafka, monitors[number % 2], alert_of(monitors[number % 2], number))
    return monitors


def test_alerts_are_shown_in_order_and_a_monitor_that_is_left_out_is_named(folder, monitors):
    done = streamdrift("alerts", folder, "--no-follow", "--json", status=1)
    assert [json.loads(line)["incident"] for line in done.stdout.splitlines()] == [*"0123"]
    assert f"{monitors[2].name}: There is no topic" in done.stderr


def test_a_monitor_that_starts_later_is_shown_and_forwarded_from_its_first_alert(
    kafka, folder, monitors, tmp_path
):
    command, shown = [*STREAMDRIFT, "alerts", folder, "--new"], tmp_path / "shown"
    with (
        shown.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as viewer,
        Endpoint() as endpoint,
        forwarding(folder, "--webhook", endpoint.url, "--new") as forwarder,
    ):
        try:
            eventually(lambda: "Waiting for alerts" in shown.read_text())
            eventually(lambda: "There is no topic" in forwarder.log.read_text())
            publish(kafka, monitors[2], alert_of(monitors[2], 9))
            assert eventually(lambda: endpoint.ids) == ["9-firing"]
            eventually(lambda: "Incident 9" in shown.read_text())
        finally:
            viewer.terminate()
    assert shown.read_text().count("FIRING") == 1


def test_a_folders_forwarder_goes_on_where_a_monitors_own_stopped(folder, monitors):
    with Endpoint() as endpoint:
        options = "--no-follow", "--webhook", endpoint.url
        streamdrift("alerts", folder / f"{monitors[0].name}.yaml", *options)
        streamdrift("alerts", folder, *options, status=1)
    assert [each["incident"] for each in endpoint.accepted] == [*"0213"]
