"""A partition is called idle only on fresh evidence, and one far ahead waits for a backlog."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from streamdrift.records.events import Accounting
from streamdrift.worker.pacing import far_ahead
from streamdrift.worker.partition import Partition
from streamdrift.worker.status import PartitionStatus

IDLE = 10


class EchoingSummarizer:
    """A summarizer that only says what it was told."""

    def __init__(self):
        self.offset, self.accounting = 5, Accounting()

    def feed(self, decoded, offsets, times, now):
        self.accounting.used += len(decoded.batch)

    def report(self, now, *, caught_up, **_):
        return now, caught_up


@pytest.fixture
def quiet():
    """A partition at offset 5, whose last row came at time 100."""
    partition = Partition(EchoingSummarizer(), IDLE)
    assert partition.report(100) == (100, False)
    return partition


def answer(end):
    future = Future()
    future.set_result(SimpleNamespace(offset=end))
    return future


def test_the_broker_is_asked_only_once_the_partition_is_quiet(quiet):
    assert not quiet.wants_probe(109)
    assert quiet.wants_probe(110)


def test_silence_without_an_answer_proves_nothing(quiet):
    quiet.probe(110, end := Future())
    assert quiet.report(500) is None
    end.set_exception(TimeoutError())
    assert quiet.report(501) is None
    assert quiet.wants_probe(501)


def test_an_answer_read_after_a_freeze_holds_only_for_when_it_was_asked(quiet):
    quiet.probe(110, answer(5))
    assert quiet.report(9_000) == (110, True)
    assert quiet.report(9_001) is None


def test_a_backlog_is_not_idleness_until_it_is_read(quiet):
    quiet.probe(110, answer(8))
    assert quiet.report(150) is None
    assert quiet.waited(150) == 40
    quiet.summarizer.offset = 8
    assert quiet.report(151) == (110, True)


def test_a_row_voids_an_earlier_answer(quiet):
    quiet.probe(110, answer(5))
    quiet.feed(SimpleNamespace(batch=["a row"], rejected=[]), [], 111)
    assert quiet.report(111) == (111, False)


def test_only_a_backlog_holds_other_partitions_back():
    def paused(*lags_and_marks):
        statuses = [PartitionStatus(Accounting(), *each) for each in lags_and_marks]
        return far_ahead(dict(enumerate(statuses)), distance=100)

    assert paused((50_000, 0), (50_000, 100), (50_000, 101), (0, 900)) == {2, 3}
    assert paused((3, 0), (50_000, 900)) == set()
    assert paused((None, None), (50_000, 900)) == set()
    assert paused((50_000, None), (50_000, None), (50_000, 900)) == {2}
