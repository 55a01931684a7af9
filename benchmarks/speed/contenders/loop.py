"""A hand-written confluent-kafka, orjson and numpy loop."""

from confluent_kafka import Message

from benchmarks.speed.contenders.consume import batches
from benchmarks.speed.contenders.kernel import Kernel, parser

kernel, parse = Kernel(), parser()
for messages in batches():
    kernel.add(list(map(parse, map(Message.value, messages))))
