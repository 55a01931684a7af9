"""Files and data frames, read in chunks by the same value rules as events."""

from streamdrift.files.publishing import events
from streamdrift.files.reading import estimate_rows, read

__all__ = ["estimate_rows", "events", "read"]
