"""Bytewax. `flat_map_batch` is its fastest operator: it calls Python once for a source's batch."""

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSource
from bytewax.connectors.stdio import StdOutSink
from bytewax.dataflow import Dataflow
from bytewax.run import cli_main

from benchmarks.speed.contenders.harness import Meter, job
from benchmarks.speed.contenders.kernel import Kernel, parser

kernel, parse, meter = Kernel(), parser(), Meter()


def monitor(messages):
    meter.arrived(len(messages))
    kernel.add([parse(message.value) for message in messages])
    meter.worked()
    return []


servers = [job.consumer["bootstrap.servers"]]
source = KafkaSource(servers, [job.topic], batch_size=job.batch, add_config=job.consumer)
flow = Dataflow("drift")
op.output("out", op.flat_map_batch("monitor", op.input("in", flow, source), monitor), StdOutSink())
cli_main(flow)
