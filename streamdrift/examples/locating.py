"""Where a window's records lie in the input topic. Its partials say so, whatever their times."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, pairwise
from typing import NamedTuple

from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Monitor
from streamdrift.engine import Partial
from streamdrift.engine.lookback import MAX_LOOKBACK
from streamdrift.engine.partials import Extent, without_overlaps
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.history import Published
from streamdrift.kafka.partial_store import TopicPartialStore, addressed
from streamdrift.kafka.partition_reader import PartitionReader
from streamdrift.kafka.reading import Scan
from streamdrift.records.events import Window, to_microseconds

_BATCH = 200
_FIRST_BLOCK, _MAX_BLOCK = 64, 8_192  # Records of the partials topic.
# Each further span of a partition takes a new consumer, and so a fraction of a second.
_MAX_SPANS = 6
_NEAR = 20_000  # Reading so many records takes about as long as that.

Spans = dict[int, list[range]]
"""Offsets of each partition, ascending and apart."""


class Location(NamedTuple):
    spans: Spans
    """They may hold rows of other windows too."""
    rows: int
    earlier_windows: int
    """A window too thin to judge is taken with so many before it."""


def locate(cluster: Cluster, monitor: Monitor, published: Published) -> Location | None:
    """Find the rows of an alert's window, or return None if its partials are gone."""
    window = published.alert.window
    last, found = window_number(window), defaultdict[int, list[Extent]](list)
    first, chosen = last, list[Extent]()
    for block in _partials_around(cluster, monitor.topic("partials"), published):
        for number, extent in block:
            if last - MAX_LOOKBACK <= number <= last:
                found[number].append(extent)
        chosen = without_overlaps(found[last])
        whole = _rows(chosen) >= window.rows
        for first in sorted(found, reverse=True):
            chosen += without_overlaps(found[first]) if first < last else []
            if _rows(chosen) >= MIN_ROWS:
                break
        if whole and _rows(chosen) >= MIN_ROWS:
            break
    if _rows(without_overlaps(found[last])) < window.rows:
        return None
    spans = defaultdict[int, list[range]](list)
    for extent in sorted(chosen):
        spans[extent.partition].append(range(extent.first_offset, extent.offset))
    joined = {number: _join(each) for number, each in spans.items()}
    return Location(joined, _rows(chosen), last - first)


def window_number(window: Window) -> int:
    """This holds even if the monitor's windows have had another length since."""
    if window.index is not None:
        return window.index
    assert window.start is not None and window.end is not None
    start = to_microseconds(window.start)
    return start // (to_microseconds(window.end) - start)


def thin_out(spans: Spans, share: float) -> Spans:
    """Return a share of the offsets, in runs that are spread over each partition's spans."""

    def runs(span: range, count: int) -> list[range]:
        step = -(-len(span) // count)
        parts = (span[at : at + step] for at in range(0, len(span), step))
        return [part[-max(round(share * len(part)), 1) :] for part in parts]

    if share >= 1:
        return spans
    return {
        number: [run for span in own for run in runs(span, max(_MAX_SPANS // len(own), 1))]
        for number, own in spans.items()
    }


def _rows(extents: list[Extent]) -> int:
    return sum(each.rows for each in extents)


def _join(spans: list[range]) -> list[range]:
    """Close all but the widest gaps between one partition's spans."""
    spans = sorted(spans, key=lambda span: span.start)
    gaps = sorted((b.start - a.stop, at) for at, (a, b) in enumerate(pairwise(spans), 1))
    cuts = sorted(at for width, at in gaps[1 - _MAX_SPANS :] if width > _NEAR)
    groups = (spans[start:stop] for start, stop in pairwise([0, *cuts, len(spans)]))
    return [range(group[0].start, max(each.stop for each in group)) for group in groups]


def _partials_around(
    cluster: Cluster, topic: str, published: Published
) -> Iterator[list[tuple[int, Extent]]]:
    """Yield blocks of the windows and extents of partials, going back from an alert's moment.

    The later ones come last. They are needed only if the workers' clocks disagree.
    """
    if not cluster.partitions(topic):
        return
    with closing(Scan(cluster, topic)) as scan:
        held, pivot = scan.spans[0], scan.offsets_at(published.written + 1)[0]
    pivot = held.stop if pivot < 0 else pivot
    later = (
        range(at, min(at + _MAX_BLOCK, held.stop)) for at in held[pivot - held.start :: _MAX_BLOCK]
    )
    tag = published.epoch.encode()
    with (
        closing(PartitionReader(cluster, topic)) as reader,
        closing(TopicPartialStore(cluster, topic, capacity=0)) as store,
    ):
        for block in chain(_backwards(range(held.start, pivot)), later):
            found = []
            reader.seek(block.start)
            while reader.position < block.stop and not reader.at_end:
                for address, record in map(addressed, reader.wait(_BATCH)):
                    if address not in block or not record.is_message_of(tag):
                        continue
                    if isinstance(part := store.open(address, record), Partial):
                        found.append((part.window, Extent.of(part, address)))
            yield found


def _backwards(offsets: range) -> Iterator[range]:
    size = _FIRST_BLOCK
    while offsets:
        yield offsets[-size:]
        offsets, size = offsets[:-size], min(4 * size, _MAX_BLOCK)
