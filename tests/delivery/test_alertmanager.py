"""Against the real Alertmanager."""

import asyncio
import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import pytest

from streamdrift.config.folders import MonitorFiles
from streamdrift.delivery import forwarder
from streamdrift.delivery.destinations import Alertmanager
from streamdrift.records.measures import Finding
from tests.broker import free_port
from tests.commands import streamdrift
from tests.delivery.endpoints import Endpoint, forwarding
from tests.kafka.monitors import alert_of, publish
from tests.waiting import eventually


@pytest.fixture
def receiver():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def address():
    return f"http://127.0.0.1:{free_port()}"


@pytest.fixture
def alertmanager(address, receiver, tmp_path):
    """Gives a context manager that runs one, with no memory of any earlier run."""
    program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    if program is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("Alertmanager is not installed. Debian's package is prometheus-alertmanager")
    route = {"receiver": "test", "group_wait": "0s", "group_interval": "1s", "group_by": ["..."]}
    receivers = [{"name": "test", "webhook_configs": [{"url": receiver.url}]}]
    config = tmp_path / "alertmanager.yml"
    config.write_text(json.dumps({"route": route, "receivers": receivers}))
    command = [
        program,
        f"--config.file={config}",
        f"--storage.path={tmp_path / 'storage'}",
        f"--web.listen-address={address.removeprefix('http://')}",
        "--cluster.listen-address=",
    ]

    @contextmanager
    def run():
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                eventually(lambda: active(address) is not None)
                yield
            finally:
                process.kill()

    return run


def active(address):
    with suppress(OSError), urlopen(f"{address}/api/v2/alerts") as response:
        return json.load(response)


def test_an_incident_fires_and_resolves_as_one_alert(
    kafka, monitor, monitor_file, alertmanager, address, receiver
):
    text = "{{ .Labels }} <b>x</b> rose"
    findings = [Finding("location", ["x"], text)]
    publish(kafka, monitor, alert_of(monitor, 1, findings=findings))
    with alertmanager(), forwarding(monitor_file, "--alertmanager", address):
        eventually(lambda: receiver.accepted)
        publish(kafka, monitor, alert_of(monitor, 1, "resolved", severity="critical"))
        eventually(lambda: len(receiver.accepted) == 2)
        assert active(address) == []
    (fired,), (resolved,) = (notification["alerts"] for notification in receiver.accepted)
    assert (fired["status"], resolved["status"]) == ("firing", "resolved")
    assert fired["fingerprint"] == resolved["fingerprint"]
    assert fired["labels"] == {
        "alertname": "StreamdriftDrift",
        "monitor": monitor.name,
        "kind": "drift",
        "severity": "warning",
        "incident": "1",
    }
    assert text in fired["annotations"]["description"]


def test_an_incident_that_turns_critical_replaces_its_milder_alert(
    kafka, monitor, monitor_file, alertmanager, address
):
    def severities():
        return [alert["labels"]["severity"] for alert in active(address)]

    publish(kafka, monitor, alert_of(monitor, 1))
    with alertmanager(), forwarding(monitor_file, "--alertmanager", address):
        eventually(lambda: severities() == ["warning"])
        publish(kafka, monitor, alert_of(monitor, 1, id="worse", severity="critical"))
        eventually(lambda: severities() == ["critical"])
        publish(kafka, monitor, alert_of(monitor, 1, "resolved", severity="critical"))
        eventually(lambda: severities() == [])


def test_a_restarted_forwarder_sends_again_what_still_fires(
    kafka, monitor, monitor_file, alertmanager, address
):
    history = [alert_of(monitor, 1), alert_of(monitor, 2), alert_of(monitor, 1, "resolved")]
    publish(kafka, monitor, *history)
    for url in (address, f"{address}/api/v2/alerts"):
        with alertmanager():
            done = streamdrift("alerts", monitor_file, "--alertmanager", url, "--no-follow")
            assert [alert["labels"]["incident"] for alert in active(address)] == ["2"]
    assert "Sent to" not in done.stderr


def test_a_running_forwarder_reminds_an_alertmanager_that_forgot(
    kafka, monitor, alertmanager, address, monkeypatch
):
    monkeypatch.setattr(forwarder, "_REMIND_EVERY", 0.5)
    publish(kafka, monitor, alert_of(monitor, 1))

    async def restart_under_it():
        task = asyncio.create_task(
            forwarder.forward(MonitorFiles([monitor]), [Alertmanager(address)])
        )
        for _ in range(2):
            await asyncio.to_thread(see_it_firing)
        task.cancel()

    def see_it_firing():
        with alertmanager():
            seen.append(eventually(lambda: active(address))[0]["fingerprint"])

    seen = []
    asyncio.run(restart_under_it())
    assert seen[0] == seen[1]
