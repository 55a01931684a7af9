"""The two Faust agents, which do all of a worker's computing.

A monitor's runner puts a job on an agent's channel and waits for it, so that no batch is in flight
while Kafka moves partitions about. An agent has an actor for each monitor, and computes on that
monitor's thread. So a long job, or a wait for a schema registry, holds up no other monitor.
"""

import asyncio
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

from streamdrift.records.events import Alert, Result
from streamdrift.worker.evaluate_task import EvaluateTask
from streamdrift.worker.summarize_task import SummarizeTask

T = TypeVar("T")

# One message can make thousands of windows due. The runner hears of them after so many seconds.
_STRETCH = 0.1


@dataclass(kw_only=True)
class Job:
    turn: ClassVar[float]
    """After so many seconds, the next job starts beside this one."""
    thread: Executor
    computing: asyncio.Lock
    """The worker's. Jobs that ran all at once would be no quicker, and each would take memory."""
    done: asyncio.Future[None] = field(default_factory=asyncio.Future)

    async def compute(self, call: Callable[..., T], *arguments: object) -> T:
        async with self.computing:
            answer = asyncio.get_running_loop().run_in_executor(self.thread, call, *arguments)
            await asyncio.wait([answer], timeout=self.turn)
        return await answer

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Hand a failure to the runner. Faust would restart the agent, and lose the batch."""
        try:
            yield
        except Exception as error:  # noqa: BLE001
            self.done.set_exception(error)
        else:
            self.done.set_result(None)


@dataclass
class Summarize(Job):
    turn = 0.25  # It may be waiting for a schema registry, and takes little memory.
    summarize_task: SummarizeTask


@dataclass
class Evaluate(Job):
    turn = 5.0  # It takes 10 MB or more, so on a slow machine many must not pile up.
    evaluate_task: EvaluateTask
    published: Callable[[Result | Alert], Awaitable[None]]


async def summarize(jobs: AsyncIterable[Summarize]) -> None:
    """Turn input records into partials."""
    async for job in jobs:
        with job.answering():
            await job.compute(job.summarize_task.summarize)


async def evaluate(jobs: AsyncIterable[Evaluate]) -> None:
    """Turn partials into results and alerts."""
    async for job in jobs:
        with job.answering():
            events = job.evaluate_task.evaluate()
            while stretch := await job.compute(_take_a_stretch, events):
                for event in stretch:
                    await job.published(event)


def _take_a_stretch(events: Iterator[T]) -> list[T]:
    taken, until = [], time.monotonic() + _STRETCH
    for event in events:
        taken.append(event)
        if time.monotonic() > until:
            break
    return taken
