"""From a consumer's messages to columns, with no Python code run per message."""

from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Message

from streamdrift.config.base import MILLISECOND
from streamdrift.records.batch import Ints


def without_notices(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    """Separate records from notices: the messages that carry an error or a partition's end."""
    errors = list(map(Message.error, messages))
    if not any(errors):
        return messages, []
    records = [message for message, error in zip(messages, errors, strict=True) if not error]
    return records, list(compress(messages, errors))


def by_partition(records: list[Message]) -> Iterator[tuple[int, list[Message]]]:
    """Group the records of one topic, keeping each partition's order."""
    if not records:
        return
    partitions = _ints(map(Message.partition, records), len(records))
    # A fetch hands over one partition after another, so there are few runs.
    cuts = [0, *(np.flatnonzero(np.diff(partitions)) + 1).tolist(), len(records)]
    groups: dict[int, list[Message]] = {}
    for start, stop in pairwise(cuts):
        groups.setdefault(int(partitions[start]), []).extend(records[start:stop])
    yield from groups.items()


def values(records: Sequence[Message]) -> list[bytes | None]:
    return list(map(Message.value, records))


def offsets(records: Sequence[Message]) -> Ints:
    return _ints(map(Message.offset, records), len(records))


def times(records: Sequence[Message]) -> Ints:
    """Return the records' own timestamps, in microseconds."""
    return _ints(map(itemgetter(1), map(Message.timestamp, records)), len(records)) * MILLISECOND


def _ints(numbers: Iterator[Any], count: int) -> Ints:
    return np.fromiter(numbers, np.int64, count)
