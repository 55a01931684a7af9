"""What the two stages tell each other. Hearing a message twice changes nothing.

Times are in microseconds. A *clock* is wall-clock time, and any other time is event time.
"""

from typing import Annotated

from msgspec import Meta

from streamdrift.records.stored import Stored
from streamdrift.windows.watermark import BEFORE_ALL

# No topic has more partitions, so a higher number in stored bytes is damage.
PartitionNumber = Annotated[int, Meta(ge=0, lt=100_000)]


class Partial(Stored):
    """One partition's rows of one window, from `first_offset` up to `offset`.

    Work that is repeated after a crash gives partials that overlap, and the evaluator adds only
    those that do not.
    """

    partition: PartitionNumber
    window: int
    first_offset: int
    offset: int
    rows: int
    written: int | None = None
    """The clock at which its first row reached the topic."""
    read: int | None = None
    """The clock at which its first row was read."""
    sent: int = 0
    repeat: bool = False
    """These rows were read again after a handover, and an earlier result covers them."""
    content: bytes = b""
    """A `WindowAccumulator` as bytes, which take far less memory than its arrays."""


class PartitionProgress(Stored):
    """How far a partition has come, as of `clock`."""

    partition: PartitionNumber
    offset: int
    """The next one to read."""
    rewind: int
    """The offset of the earliest row that has not been sent."""
    unsent: int | None
    """The oldest window with rows that have not been sent."""
    watermark: int
    passed: int
    """The watermark has passed the windows below this one, with their grace."""
    peak: int
    """The highest value that `passed` has had. They differ because a watermark can move back."""
    cutoff: int
    """Rows before this time are late here, and all that came before them are sent."""
    idle: bool
    """Read to its end and quiet, with all its rows sent."""
    active: int
    """The clock at the last used row."""
    clock: int
    used: int = 0
    future: int = 0
    """Used rows whose time lay over a day in the future."""
    late: int = 0
    stranded: int = 0
    """Rejected records that count towards no window, because no used row followed them."""
    reasons: dict[str, int] = {}
    """Why the latest run of those was rejected."""
    keeps_up: bool = False
    """It has no backlog: its records are read as they come."""


class Progress(Stored):
    """How far one worker's partitions have come. It is sent after the partials that it covers."""

    clock: int
    partitions: int
    """How many the input topic has."""
    changed: list[PartitionProgress] = []
    idle: list[int] = []
    """Partitions that were still idle at `idle_at`, with nothing else to tell."""
    idle_at: int = 0
    trouble: str | None = None
    """Why this worker cannot read, if it knows."""
    controls: list[str] = []
    """The ids of accepts and mutes, which hold from this message on."""


class Cutoff(Stored):
    """The evaluator's word to the partitions: rows before `time` are past the horizon."""

    time: int = BEFORE_ALL
    offsets: dict[int, int] = {}
    """It holds from these offsets on, so that rows read again after a crash are not late."""


Message = Partial | Progress
