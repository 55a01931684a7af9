from streamdrift.config import parse_monitor
from streamdrift.records.events import Alert, Window, to_datetime, to_json
from tests.broker import unique


def monitor_on(kafka, topic, *, timestamp="time", properties=None, **blocks):
    """A small monitor, with a name of its own, on a test broker."""
    return parse_monitor(
        {
            "name": unique(),
            "kafka": kafka.properties | (properties or {}),
            "input": {"topic": topic, "timestamp": timestamp, "numeric": ["x"]},
            "window": {"every": "1m"},
        }
        | blocks
    )


def write_monitor(monitor, folder):
    """Save a monitor that `monitor_on` made, for the command line."""
    path = folder / "monitor.yaml"
    path.write_text(monitor.model_dump_json(exclude_unset=True, exclude_none=True))
    return path


def alert_of(monitor, incident, state="firing", /, **changes):
    fields = {
        "id": f"{incident}-{state}",
        "revision": 500,
        "incident": str(incident),
        "monitor": monitor.name,
        "reference": "abc",
        "kind": "drift",
        "state": state,
        "severity": "warning",
        "window": Window(to_datetime(0), to_datetime(60_000_000), 500),
        "summary": f"Incident {incident} is {state}.",
    }
    return Alert(**fields | changes)


def publish(kafka, monitor, *records, role="alerts"):
    """Put records on one of a monitor's topics, as its worker would."""
    topic = monitor.topic(role)
    admin = kafka.admin()
    if topic not in admin.list_topics(timeout=30).topics:
        kafka.create_topic(topic)
    kafka.produce(topic, [each if isinstance(each, bytes) else to_json(each) for each in records])
