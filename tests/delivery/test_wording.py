import json

from streamdrift.delivery.destinations import Slack
from streamdrift.records.events import to_json
from streamdrift.records.measures import Finding, Shift
from tests.commands import streamdrift
from tests.delivery.endpoints import Endpoint, forwarding
from tests.kafka.monitors import alert_of, publish
from tests.waiting import eventually

HOSTILE = "<!channel> *x* \x1b[2J\nRESOLVED =SUM(A1) & \u202e"


def test_the_terminal_shows_each_alert_once_in_words(kafka, monitor, monitor_file):
    findings = [Finding("location", [name], f"{name} rose") for name in ("income", "age")]
    shift = Shift(
        magnitude=0.381, directional_effect=-0.069, usual_magnitude=0.1, message="It fell."
    )
    alert = alert_of(monitor, 1, summary="Drift: income rose.", findings=findings, shift=shift)
    publish(kafka, monitor, alert, alert)
    assert streamdrift("alerts", monitor_file, "--no-follow").stdout.splitlines() == [
        f"FIRING {monitor.name}: drift (warning), 1970-01-01 00:00 to 00:01 UTC",
        "  Drift: income rose.",
        "  Also: age rose.",
        "  It fell.",
        "  Shift: magnitude 0.38, usually up to 0.10, directional effect -0.069.",
        "  Incident 1. For its rows: streamdrift rows MONITOR 1",
    ]


def test_json_lines_are_the_topics_and_follow_it(kafka, monitor, monitor_file):
    alerts = [alert_of(monitor, 1, summary=HOSTILE), alert_of(monitor, 1, "resolved")]
    publish(kafka, monitor, alerts[0])
    with forwarding(monitor_file, "--json") as process:
        eventually(lambda: "Waiting for alerts" in process.log.read_text())
        publish(kafka, monitor, alerts[1])
        eventually(lambda: "resolved" in process.log.read_text())
    first, _, second = process.log.read_text().splitlines()
    assert [json.loads(first), json.loads(second)] == json.loads(to_json(alerts))


def test_users_text_cannot_drive_the_terminal(kafka, monitor, monitor_file):
    publish(kafka, monitor, alert_of(monitor, 1, summary=HOSTILE))
    _, line, _ = streamdrift("alerts", monitor_file, "--no-follow").stdout.splitlines()
    assert line == r"  <!channel> *x* \x1b[2J\nRESOLVED =SUM(A1) & \u202e"


def test_users_text_cannot_ping_or_format_in_slack(monitor):
    message = Slack(Endpoint().url).message(alert_of(monitor, 1, summary=HOSTILE), {})
    assert message["mrkdwn"] is False
    assert message["text"].splitlines()[1:-1] == [
        r"&lt;!channel&gt; *x* \x1b[2J\nRESOLVED =SUM(A1) &amp; \u202e"
    ]
