"""From a consumer's messages to columns, with no Python code run per message."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, groupby
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Message

from streamdrift.config.base import MILLISECOND
from streamdrift.records.batch import Ints


def without_notices(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    """Separate records from notices: the messages that carry an error or a partition's end."""
    if not any(map(Message.error, messages)):
        return messages, []
    return list(filterfalse(Message.error, messages)), list(filter(Message.error, messages))


def by_partition(records: list[Message]) -> dict[int, list[Message]]:
    """Group the records of one topic, keeping each partition's order."""
    groups: dict[Any, list[Message]] = {}
    # A fetch hands over one partition after another, so there are few runs.
    for partition, run in groupby(records, Message.partition):
        groups.setdefault(partition, []).extend(run)
    return groups


def values(records: Iterable[Message]) -> list[bytes | None]:
    return list(map(Message.value, records))


def offsets(records: Sequence[Message]) -> Ints:
    return _ints(map(Message.offset, records), len(records))


def times(records: Sequence[Message]) -> Ints:
    """Return the records' own timestamps, in microseconds."""
    return _ints(map(itemgetter(1), map(Message.timestamp, records)), len(records)) * MILLISECOND


def _ints(numbers: Iterator[Any], count: int) -> Ints:
    return np.fromiter(numbers, np.int64, count)
