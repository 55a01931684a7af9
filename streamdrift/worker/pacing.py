"""How a worker reads: how much at a time, and which partitions have to wait for the others."""

from collections.abc import Collection, Sequence, Sized

from streamdrift.kafka.allowance import Allowance
from streamdrift.windows.watermark import BEFORE_ALL
from streamdrift.worker.status import PartitionStatus

FIRST_BATCH = 100

GATHER = 0.2
"""Records gather for so many seconds, since each partition's share of a batch has a fixed cost."""

# Each batch has a fixed cost. Past this size, a larger one only takes more memory.
_MAX_RECORDS = 24_000
_MAX_BYTES = 8 << 20
_FETCH_BYTES = 8 << 20
# However many monitors share a worker, a batch still outweighs its fixed cost at this size.
_FLEET_RECORDS, _FLEET_BYTES = 1_000, 1 << 18

# Windows wait at the evaluator for the slowest partition. A partition is paused when it is so far
# ahead of one with a backlog that all of them together would overflow the evaluator's cache.
_WAITING_BYTES, _MIN_WAITING_BYTES = 24 << 20, 1 << 19
_PARTIAL_OVERHEAD = 2_000
_MIN_LEAD = 8
_BACKLOG = 1_000


def fetching(partitions: int, allowance: Allowance) -> dict[str, int]:
    """Return the client's properties. Every partition gets its share of each fetch."""
    size = allowance.size(_FETCH_BYTES, least=_FLEET_BYTES)
    share = min(max(size // partitions, 1 << 16), 1 << 20)
    return {
        "queued.max.messages.kbytes": size >> 10,  # This also caps a whole fetch.
        "max.partition.fetch.bytes": share,
        # Live traffic comes in few fetches, and one partition's backlog without a wait.
        "fetch.min.bytes": share // 2,
        # A client whose queue is full wakes this often, to see if there is room.
        "fetch.queue.backoff.ms": round(1_000 * allowance.pause(0.01, each=0.001, most=0.1)),
        "fetch.wait.max.ms": round(1_000 * allowance.pause(0.15, each=0.04, most=2)),
    }


def rest(quiet: float, allowance: Allowance) -> tuple[float, float]:
    """Return for how long a monitor may do nothing, and how often it looks for records meanwhile.

    No record has come for `quiet` seconds. Whatever waits for the clock is late by at most half of
    that. A turn costs an idle monitor about a millisecond, so a worker has five of them a second.
    A longer rest than 10 s would have the evaluator take its partitions for unread.
    """
    longest = allowance.pause(GATHER, each=0.2, most=10)
    return min(max(quiet / 2, GATHER), longest), allowance.pause(GATHER, each=0.04, most=2)


def batch_size(records: Sequence[Sized], allowance: Allowance) -> int:
    """Return how many records like these to take at a time."""
    sample = records[:: len(records) // 16 + 1]
    size = sum(map(len, sample)) // len(sample) + 1
    fitting = allowance.size(_MAX_BYTES, least=_FLEET_BYTES) // size
    return max(1, min(allowance.size(_MAX_RECORDS, least=_FLEET_RECORDS), fitting))


def lead(partial_bytes: int, partitions: int, allowance: Allowance) -> int:
    """Return by how many windows a partition may run ahead."""
    room = allowance.size(_WAITING_BYTES, least=_MIN_WAITING_BYTES)
    return max(_MIN_LEAD, room // ((partial_bytes + _PARTIAL_OVERHEAD) * partitions))


def far_ahead(
    partitions: dict[int, PartitionStatus], distance: int, at_end: Collection[int] = ()
) -> set[int]:
    """Return the partitions that are over `distance` in event time past one with a backlog.

    The lag of those `at_end` is no backlog: an open transaction keeps it from being read.
    """
    marks = {n: each.watermark for n, each in partitions.items() if each.watermark is not None}
    # One that has passed no window may be anywhere: the client can starve it for a whole backlog.
    lagging = (n for n, each in partitions.items() if (each.lag or 0) > _BACKLOG)
    behind = [marks.get(n, BEFORE_ALL) for n in lagging if n not in at_end]
    return {n for n, mark in marks.items() if behind and mark > min(behind) + distance}
