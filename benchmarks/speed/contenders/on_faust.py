"""A stock Faust agent that does nothing: it does not even parse its events."""

import faust

from benchmarks.speed.contenders.harness import Meter, job

app = faust.App(
    job.group,
    broker=f"kafka://{job.consumer['bootstrap.servers']}",
    value_serializer="raw",
    datadir=f"{job.folder}/faust",
    web_enabled=False,
    topic_disable_leader=True,  # Its request to create that topic is too old for Kafka 4.
)
meter = Meter()


@app.agent(app.topic(job.topic))
async def idle(stream):
    async for _ in stream:
        meter.arrived(1)
        meter.worked()


faust.Worker(app, loglevel="error", quiet=True, redirect_stdouts=False).execute_from_commandline()
