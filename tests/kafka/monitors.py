from streamdrift.config import parse_monitor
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
