"""The floor: confluent-kafka's `consume()`, and nothing done with what it returns."""

from confluent_kafka import Consumer

from benchmarks.speed.contenders.harness import Meter, job


def batches():
    consumer = Consumer(job.consumer | {"group.id": job.group})
    consumer.subscribe([job.topic])
    meter = Meter()
    while True:
        if messages := consumer.consume(job.batch, 0.05):
            meter.arrived(len(messages))
            yield messages
            meter.worked()


if __name__ == "__main__":
    for _ in batches():
        pass
