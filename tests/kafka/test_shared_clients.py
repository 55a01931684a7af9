"""Monitors share clients, and what goes wrong for one is no other's concern."""

import os
from contextlib import closing

import pytest

from streamdrift.errors import ConfigError
from streamdrift.kafka.partition_reader import PartitionReader
from streamdrift.kafka.pool import ClusterPool
from streamdrift.kafka.producer import MonitorProducer
from tests.kafka.monitors import monitor_on


def read_until(reader, end):
    offsets = []
    while reader.position < end:
        offsets += [record.offset() for record in reader.wait(50)]
    return offsets


def test_monitors_share_clients_only_if_they_connect_alike_and_keep_their_groups(kafka):
    pool = ClusterPool(3)
    blocks = [{}, {"group.id": "mine"}, {"client.id": "other"}]
    monitors = [monitor_on(kafka, "input", properties=each) for each in blocks]
    plain, grouped, other = map(pool.connect, monitors)
    assert plain.admin is grouped.admin is not other.admin
    assert (plain.group, grouped.group) == (f"{monitors[0].name}.drift", "mine")

    pool.retire(plain)
    renewed = pool.connect(monitors[0])
    pool.retire(grouped)
    assert plain.admin is not renewed.admin is pool.connect(monitors[1]).admin


def test_readers_each_get_every_record_once_though_one_of_them_lags(kafka):
    cluster = ClusterPool(100).connect(monitor_on(kafka, "input"))
    busy, quiet = kafka.create_topic(), kafka.create_topic()
    kafka.produce(busy, [os.urandom(10_000)] * 500)  # Five times what a reader may hold.
    kafka.produce(quiet, [b"one"])
    with (
        closing(PartitionReader(cluster, busy)) as lagging,
        closing(PartitionReader(cluster, busy)) as keen,
        closing(PartitionReader(cluster, quiet)) as other,
    ):
        lagging.seek(0)
        keen.seek(300)
        other.seek(0)
        assert read_until(keen, 500) == list(range(300, 500))
        assert read_until(other, 1) == [0]
        assert len(lagging.poll(1_000)) < 150

        lagging.seek(20)
        kafka.produce(busy, [b"more"])
        assert read_until(lagging, 501) == list(range(20, 501))
        assert read_until(keen, 501) == [500]


def test_nothing_that_depends_on_a_refused_message_is_written_and_others_write_on(kafka):
    pool, monitors = ClusterPool(2), [monitor_on(kafka, "input") for _ in range(2)]
    for monitor in monitors:
        kafka.create_topic(monitor.topic("partials"), config={"max.message.bytes": 100_000})
    unlucky, other = (MonitorProducer(each, pool.connect(each)) for each in monitors)
    with closing(unlucky), closing(other):
        other.send("partials", b"key", b"before")
        unlucky.send("partials", b"key", os.urandom(200_000))
        unlucky.send("partials", b"key", b"progress", dependent=True)
        other.send("partials", b"key", b"during", dependent=True)
        with pytest.raises(ConfigError, match=r"max\.message\.bytes"):
            unlucky.flush()
        other.send("partials", b"key", b"after")
        other.flush()
    written = [[each.value() for each in kafka.read(m.topic("partials"))] for m in monitors]
    assert written == [[], [b"before", b"during", b"after"]]
