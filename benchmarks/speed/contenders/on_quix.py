"""Quix Streams, with a batching sink: the way its docs give to work on many rows at once."""

from quixstreams import Application
from quixstreams.sinks import BatchingSink

from benchmarks.speed.contenders.harness import Meter, job
from benchmarks.speed.contenders.kernel import Kernel, parser

kernel, parse, meter = Kernel(), parser(), Meter()


class Monitor(BatchingSink):
    def write(self, batch):
        meter.arrived(batch.size)
        kernel.add([parse(item.value) for item in batch])
        meter.worked()


app = Application(
    broker_address=job.consumer["bootstrap.servers"],
    consumer_group=job.group,
    auto_offset_reset="earliest",
    consumer_extra_config={"fetch.queue.backoff.ms": job.consumer["fetch.queue.backoff.ms"]},
    commit_every=job.batch,
    commit_interval=0.5,
    state_dir=f"{job.folder}/quix",
    loglevel="ERROR",
)
app.dataframe(app.topic(job.topic, value_deserializer="bytes")).sink(Monitor())
app.run()
