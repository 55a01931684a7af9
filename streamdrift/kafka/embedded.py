"""A broker inside this process: librdkafka's mock cluster, for the demo and for quick tests.

It speaks the Kafka protocol on loopback, so other processes can use it too. It is no place for data
that matters: it keeps the last 5 MB of each partition, in memory, and gives every topic four.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

from streamdrift.kafka.clients import TIMEOUT, Cluster


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Run a broker for the length of the block, and give its address."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    try:
        (broker,) = host.list_topics(timeout=TIMEOUT).brokers.values()
        yield f"{broker.host}:{broker.port}"
    finally:
        host.close()


def is_embedded(cluster: Cluster) -> bool:
    return cluster.id.startswith("mockCluster")
