"""What a summarizer tells the evaluator. Hearing a message twice changes nothing."""

from dataclasses import dataclass

import numpy as np

from streamdrift.engine.tally import Tally
from streamdrift.errors import StreamdriftError
from streamdrift.records.packing import pack, unpack

FORMAT_VERSION = 2
"""Of these messages and of both tasks' snapshots."""


@dataclass(frozen=True)
class Partial:
    """All of one partition's rows in one window so far. The highest `offset` wins."""

    partition: int
    window: int
    first_offset: int
    offset: int
    tally: Tally

    def to_bytes(self) -> bytes:
        header = [FORMAT_VERSION, [self.partition, self.window, self.first_offset, self.offset]]
        return pack(header, {"tally": np.frombuffer(self.tally.to_bytes(), np.uint8)})


@dataclass(frozen=True)
class Progress:
    """How far a partition has come. It follows the partials that it vouches for."""

    partition: int
    partitions: int
    """How many the input topic has."""
    offset: int
    """The next one to read."""
    rewind: int
    """The offset of the earliest row in a window that is still open."""
    closed: int
    """Windows below this one get no more rows from this partition."""
    passed: int
    """Windows below this one are sent, and unlikely to get more."""
    idle: bool
    """Read to its end and quiet, with all its windows sent."""
    unusable: int
    """Late and rejected records since the last used row."""
    active: int
    """The wall clock at the last used row."""
    clock: int
    """The wall clock as of which all this holds."""

    def to_bytes(self) -> bytes:
        return pack([FORMAT_VERSION, self], {})


Message = Partial | Progress


def read_message(data: bytes) -> Message:
    (version, fields), arrays = unpack(data)
    check_version(version, "A message on the partials topic")
    if not arrays:
        return Progress(**fields)
    partition, window, first_offset, offset = fields
    tally = Tally.from_bytes(arrays["tally"].data)
    return Partial(partition, window, first_offset, offset, tally)


def check_version(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise StreamdriftError(
            f"{what} has format {version}, and this streamdrift reads up to {FORMAT_VERSION}. "
            "Upgrade streamdrift on this worker."
        )
