"""Races from Kafka: each contender works through the same backlog, in a fresh process and group."""

from contextlib import ExitStack, closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.speed.processes import Contender, Cost, Process
from tests.broker import unique

WORKER = Contender("streamdrift", "worker")
CONSUME = Contender("`consume()` alone", "consume")
LOOP = Contender("Hand-written loop", "loop")
BYTEWAX = Contender("Bytewax", "on_bytewax", "bytewax")
QUIX = Contender("Quix Streams", "on_quix", "quix", most_values=10e6)
FAUST = Contender("Stock Faust agent, idle", "on_faust", "faust", most_values=1e6)

BATCH = 1_000  # The peers are as fast at 500 or 2,000, and at 10,000 no faster.


def race(stage, contenders, runs):
    """Return each contender's median cost over interleaved runs."""
    costs = {contender.name: [] for contender in contenders}
    for _ in range(runs):
        for contender in contenders:
            cost = _worker(stage) if contender.ours else _peer(stage, contender)
            costs[contender.name].append(cost)
    return {name: Cost.median(each) for name, each in costs.items()}


def _peer(stage, contender):
    workload = stage.workload
    # Without the short back-off, librdkafka sleeps for a second each time its queue fills.
    consumer = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    job = stage.job(
        rows=min(workload.rows, contender.most_values // workload.features),
        topic=stage.topic,
        group=unique(),
        batch=BATCH,
        consumer=stage.kafka.properties | consumer,
        **stage.model,
    )
    with Process(contender, job) as process:
        first = process.mark()
        return Cost.between(first, process.mark(), first.wall - process.launched)


def _worker(stage):
    with Workers(stage, 1) as workers:
        (process,) = workers.processes
        first = process.mark()
        workers.finish()
        return Cost.between(first, process.ask_mark(), first.wall - process.launched)


class Workers(ExitStack):
    """Workers of a new monitor on the stage's topic."""

    def __init__(self, stage, count):
        super().__init__()
        self._stage = stage
        assert stage.fitted
        name = unique("bench")
        self._results = stage.kafka.create_topic(f"{name}.drift.results")
        roles = ("results", "alerts", "rejected", "partials", "checkpoints")
        stage.topics += [f"{name}.drift.{role}" for role in roles]
        job = stage.job(monitor=stage.monitor(name, stage.topic))
        self.processes = [self.enter_context(Process(WORKER, job)) for _ in range(count)]

    def finish(self):
        """Wait until every window has a result on the results topic."""
        workload, windows = self._stage.workload, set()
        settings = self._stage.kafka.properties | {"group.id": unique(), "fetch.wait.max.ms": 20}
        with closing(Consumer(settings)) as consumer:
            consumer.assign([TopicPartition(self._results, 0, OFFSET_BEGINNING)])
            while len(windows) < workload.rows // workload.window_rows:
                for message in consumer.consume(1_000, 0.02):
                    if b'"final":true' in message.value():
                        windows.add(message.key())
                for process in self.processes:
                    process.check()
