"""The running count of bad records on a live page: in all, and of late."""

import time
from collections import Counter, deque
from collections.abc import Mapping
from typing import NamedTuple

from streamdrift.records.events import Accounting
from streamdrift.records.reasons import leading
from streamdrift.wording import percent
from streamdrift.worker.status import PartitionStatus

_LATELY = 30.0  # Seconds. A total alone would take hours to show that things have got worse.


class _Sample(NamedTuple):
    at: float
    partitions: set[int]
    total: Accounting
    reasons: Counter[str]


class RecordCounts:
    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque()

    def describe(self, partitions: Mapping[int, PartitionStatus]) -> list[str]:
        """Take a sample. Return a notice if any record was rejected or late."""
        total = sum((each.accounting for each in partitions.values()), Accounting())
        reasons = sum((Counter(each.reasons) for each in partitions.values()), Counter[str]())
        now, samples = _Sample(time.monotonic(), set(partitions), total, reasons), self._samples
        while samples and not _precedes(samples[0], now):
            samples.popleft()
        samples.append(now)
        if not (total.rejected or total.late):
            return []
        said = (
            f"Of {total.read:,} records in this worker's partitions, {total.rejected:,} were "
            f"rejected ({percent(total.rejected / total.read)}) and {total.late:,} late."
        )
        before = samples[0]
        if read := total.read - before.total.read:
            share = percent((total.rejected - before.total.rejected) / read)
            said += f" In the last {now.at - before.at:.0f} s, {share} of {read:,} were rejected."
        if reasons := reasons - before.reasons or reasons:
            said += f" Leading reasons: {leading(reasons)}."
        return [said]


def _precedes(earlier: _Sample, now: _Sample) -> bool:
    """Can the two be compared? Counts jump when a partition changes hands, or work is repeated."""
    same = earlier.partitions == now.partitions and earlier.total.read <= now.total.read
    return same and earlier.total.rejected <= now.total.rejected and now.at - earlier.at <= _LATELY
