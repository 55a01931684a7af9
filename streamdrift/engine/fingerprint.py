"""What must stay the same for a monitor to go on from its stored state."""

from streamdrift.config import Monitor
from streamdrift.records.ids import derive_id
from streamdrift.reference import Reference


def config_fingerprint(monitor: Monitor, reference: Reference) -> str:
    """Return a hash of the settings that decide a window's rows and their summary."""
    window, source = monitor.window, monitor.input
    time = source.time_paths if source.time_of_day else source.timestamp
    settings = (monitor.name, reference.hash, window.every, window.rows, source.topic, time)
    # A monitor without a filter keeps the hash that its stored state has.
    return derive_id(*settings, *sorted(source.where.items()))
