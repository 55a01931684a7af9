"""Many monitors in one worker. They share clients, and one that cannot run stops no other."""

import json
import re
import socket

import psutil
import pytest

import streamdrift
from tests import commands
from tests.delivery.endpoints import Endpoint, forwarding
from tests.kafka.secured import PASSWORD, SecuredBroker
from tests.registry import Registry, flat_avro_schema
from tests.waiting import eventually
from tests.worker.fleet import Fleet, assert_same, firing, minutes
from tests.worker.folder import copies, edit
from tests.worker.test_blindness import without_score
from tests.worker.test_recovery import delete_records

ANY_PORT = "127.0.0.1:0"
DRIFTING = minutes(0, 2, 400) + minutes(2, 5, 400, shift=2)


def failures(worker):
    """Return why each monitor cannot run, by the health check."""
    blind = json.loads(worker.get("/readyz")[1]).get("blind", {})
    return {name: causes["failed"] for name, causes in blind.items() if "failed" in causes}


def health(*given):
    return {each.monitor: each.health for each in streamdrift.status(*given)}


def assert_exact(fleet):
    fleet.expect_rows([400] * 5)
    results, alerts, _ = fleet.replay()
    assert_same(fleet.results(), results)
    eventually(lambda: len(fleet.told("drift")) >= len(alerts))
    assert_same([each for each in fleet.alerts() if each["kind"] != "no_data"], alerts)


@pytest.fixture
def secured(java, tmp_path):
    with (
        SecuredBroker(tmp_path) as broker,
        Fleet(broker, tmp_path, kafka=broker.scram("worker")) as template,
    ):
        yield template


@pytest.mark.timeout(600)
def test_monitors_that_cannot_run_say_so_recover_and_leave_the_others_exact(secured):
    broker = secured.kafka
    folder, fleets = copies(secured, 7, partitions=2)
    first, missing, gap, damaged, refused, mistyped, last = fleets
    broker.allow("worker", "read", "GROUP", secured.name, "PREFIXED")
    broker.allow("worker", "read create", "TOPIC", secured.name, "PREFIXED")
    for fleet in fleets:
        roles = ("alerts", "partials", "checkpoints") if fleet is refused else ("",)
        for role in roles:
            broker.allow("worker", "write", "TOPIC", f"{fleet.name}.drift.{role}", "PREFIXED")

    gap.spread(DRIFTING[:400], 2)
    before = gap.start()
    gap.expect_rows([400])
    before.stop()
    for fleet in fleets:
        fleet.spread(DRIFTING[400:] if fleet is gap else DRIFTING, 2)
    delete_records(gap, gap.topic, 400)
    edit(missing, input={"topic": f"{missing.name}.typo"})
    (folder / "damaged.reference").write_bytes(secured.monitor.reference_path.read_bytes()[:500])
    edit(damaged, reference="damaged.reference")
    edit(mistyped, window={"evry": "60s"})
    (folder / "broken.yaml").write_text("name: [")

    reasons = {
        missing.name: "There is no topic",
        gap.name: "lost 200 offsets",
        damaged.name: "damaged.reference",
        refused.name: "An ACL on the topic is missing",
        mistyped.name: "Did you mean 'every'?",
    }
    worker = secured.start(folder, http=ANY_PORT)
    with Endpoint() as endpoint, forwarding(folder, "--webhook", endpoint.url):
        for fleet in (first, last):
            assert_exact(fleet)

        def told(state):
            alerts = [each for each in endpoint.accepted if each["kind"] == "no_data"]
            return [(each["monitor"], each["summary"]) for each in alerts if each["state"] == state]

        eventually(lambda: dict(told("firing")).keys() == reasons.keys(), 120)
        metrics, failing = worker.get("/metrics")[1], failures(worker)
        assert "not valid YAML" in failing.pop(str(folder / "broken.yaml"))
        assert failing.keys() == reasons.keys()
        for name, words in reasons.items():
            assert words in failing[name] and words in dict(told("firing"))[name]
            assert f'streamdrift_blind{{cause="failed",monitor="{name}"}} 1.0' in metrics
        assert worker.get("/healthz")[0] == worker.get(f"/readyz?monitor={first.name}")[0] == 200
        assert worker.get("/readyz")[0] == 503
        assert "no topic" in worker.get(f"/live/data?monitor={missing.name}")[1]
        assert health(folder) == {
            **dict.fromkeys((first.name, last.name), "ok"),
            **dict.fromkeys(reasons, "failed"),
            str(folder / "broken.yaml"): "unknown",
        }

        commands.streamdrift("skip-gap", gap.file)
        edit(missing, input={"topic": missing.topic})
        edit(damaged, reference=str(secured.monitor.reference_path))
        broker.allow("worker", "write", "TOPIC", refused.name, "PREFIXED")
        mistyped.file.write_text(mistyped.file.read_text().replace(', "evry": "60s"', ""))
        eventually(lambda: dict(told("resolved")).keys() == reasons.keys(), 180)
        assert len(told("firing")) == len(told("resolved")) == len(reasons)
    assert list(failures(worker)) == [str(folder / "broken.yaml")]
    for fleet in (missing, damaged, refused, mistyped):
        assert_exact(fleet)
    gap.expect_rows([400, 200, 400, 400, 400])
    worker.stop()
    for fleet in (first, last):  # Neither was disturbed: it started once, and repeated nothing.
        assert [line["monitor"] for line in worker.lines("Evaluating")].count(fleet.name) == 1
        published = [message.value() for message in fleet.messages("results")]
        assert len(published) == len(set(published))
    assert PASSWORD not in worker.log.read_text() + json.dumps(endpoint.accepted)


def test_two_workers_share_a_folder_whose_monitors_have_one_alerts_topic(fleet_of):
    template = fleet_of(topics={"alerts": fleet_of().topic})
    folder, fleets = copies(template, 8, partitions=2)
    first = template.start(folder)
    eventually(lambda: len(first.lines("Evaluating")) == len(fleets))
    process = psutil.Process(first.process.pid)
    # Only its two places in consumer groups and one thread are a monitor's own.
    eventually(lambda: process.num_threads() <= 9 * len(fleets) + 24)
    assert process.num_fds() <= 16 * len(fleets) + 40

    second = template.start(folder)
    reading = lambda: {e["monitor"] for e in second.lines("Reading") if e["partitions"]}  # noqa: E731
    eventually(lambda: len(reading()) == len(fleets))
    for fleet in fleets:
        fleet.spread(DRIFTING[:1_000], 2)
    fleets[0].expect_rows([400, 400, 200])
    first.kill()
    for fleet in fleets:
        fleet.spread(DRIFTING[1_000:], 2)
    for fleet in fleets:
        fleet.expect_rows([400] * 5, timeout=120)
    assert_same(fleets[-1].results(), fleets[-1].replay()[0])
    eventually(lambda: len(firing(fleets[0].alerts())) == len(fleets))
    assert [len(each.incidents) for each in streamdrift.status(folder)] == [1] * len(fleets)
    second.stop()


def test_a_monitor_that_waits_for_its_registry_or_its_cluster_holds_up_no_other(fleet_of):
    template = fleet_of()
    folder, (stuck, cut_off, well) = copies(template, 3)
    rows = [json.loads(event) for event in minutes(0, 1)]
    with Registry() as registry:
        stuck.send(list(map(registry.avro(flat_avro_schema(rows[0])), rows)))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        edit(stuck, input={"registry": {"url": f"http://{address}", "timeout": 600}})
        worker = template.start(folder, http=ANY_PORT)
        silent.settimeout(60)
        with silent.accept()[0]:
            well.send(DRIFTING)
            assert_exact(well)
            assert worker.get("/healthz")[0] == 200
        worker.kill()

        edit(cut_off, kafka={"bootstrap.servers": address})
        stuck.file.unlink()
        worker = template.start(folder, http=ANY_PORT)
        well.send(minutes(5, 6, 400))
        well.expect_rows([400] * 6)
        assert "Cannot reach Kafka" in eventually(lambda: failures(worker))[cut_off.name]


def test_status_tells_a_watched_monitor_from_one_that_is_blind_or_has_no_worker(fleet_of):
    def status(code, *options):
        return commands.streamdrift("status", fleet.file, *options, status=code).stdout

    fleet = fleet_of()
    assert re.search(rf"{fleet.name} +stopped +0 .*No worker is running it", status(4), re.DOTALL)

    fleet.send(DRIFTING[:800])
    worker = fleet.start()
    eventually(lambda: (report := streamdrift.status(fleet.file)[0]).latest and report.lag == 0)
    eventually(lambda: streamdrift.status(fleet.file)[0].latest.window.end.minute == 16)
    assert re.search(r" ok +1 +0 +2023-11-14 22:15 to 22:16 UTC: ok", status(0))

    fleet.send(DRIFTING[800:])
    (incident,) = eventually(lambda: firing(fleet.alerts()))
    assert re.search(rf"{incident}  drift \(\w+\): .*x0", status(3))

    fleet.send(without_score(minutes(5, 8, 400, shift=2)))
    eventually(lambda: health(fleet.file) == {fleet.name: "blind"})
    worker.stop()
    fleet.send(minutes(8, 9, 70))
    (report,) = json.loads(status(4, "--json"))
    assert (report["health"], report["workers"], report["lag"]) == ("stopped", 0, 70)
    assert {each["incident"] for each in report["incidents"]} == firing(fleet.alerts())
    assert incident in firing(fleet.alerts())


def test_a_monitor_by_itself_alerts_once_however_often_a_gap_ends_its_worker(fleet_of):
    fleet = fleet_of()
    fleet.send(minutes(0, 1))
    worker = fleet.start()
    fleet.expect_rows([200])
    worker.stop()
    for minute in (1, 2):
        fleet.send(minutes(minute, minute + 1))
        delete_records(fleet, fleet.topic, 200 * minute + 50)
        assert fleet.start().process.wait(60) == 1
    assert len(fleet.messages("alerts")) == 1
    (report,) = streamdrift.status(fleet.file)
    assert report.health == "failed" and "lost 50 offsets" in report.problems["failed"]
