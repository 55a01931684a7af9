"""The Faust service that runs one monitor: it does the Kafka I/O and hands the agents work."""

import asyncio
import gc
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NoReturn, Protocol, TypeVar

from mode import Service

from streamdrift.config.folders import MonitorFiles
from streamdrift.decoding import Decoder
from streamdrift.engine import ResultBuilder
from streamdrift.errors import ConfigError, StreamdriftError
from streamdrift.kafka.outages import Unavailable
from streamdrift.kafka.pool import ClusterPool
from streamdrift.kafka.topics import ensure_topics, input_topic
from streamdrift.records.events import Alert, Result, to_datetime
from streamdrift.records.text import printable
from streamdrift.reference import Reference
from streamdrift.windows.cutting import check_partitions
from streamdrift.worker.agents import Evaluate, Job, Summarize
from streamdrift.worker.coordinator import MonitorCoordinator
from streamdrift.worker.evaluate_task import PartialsLost
from streamdrift.worker.failure_alarm import FailureAlarm
from streamdrift.worker.logs import faust_log, monitor_log
from streamdrift.worker.status import Health, MonitorStatus

T = TypeVar("T")

_RETRY_AFTER = 0.5
_MAX_FAILURES = 12
# In a fleet, the wait before a monitor that failed is tried again doubles between these seconds.
_FIRST_RESTART, _LAST_RESTART = 2.0, 30.0
# A broker that has only just started may not know its topics yet.
_TOPIC_RETURNS_WITHIN = 30.0
# Less than the 30 s that Kubernetes allows. Work that is cut short is done again by the next owner.
_STOP_WITHIN = 20.0


class Host(Protocol):
    """What a runner needs of the Faust app: its two agents, its alert channel, and a way out."""

    summarize: Any
    evaluate: Any
    alerts: Any
    computing: asyncio.Lock

    def fail(self, error: Exception) -> None: ...

    def abandon(self) -> NoReturn: ...


class Runner(Service):
    """A monitor that is alone ends the worker when it fails. One of a fleet is tried again."""

    logger = faust_log

    def __init__(self, app: Host, files: MonitorFiles, at: int, pool: ClusterPool) -> None:
        super().__init__()
        self.status = Health(name=files[at].name)
        self._app = app
        self._files, self._at = files, at
        self._pool = pool
        self._log = monitor_log(self.status)
        self._thread = ThreadPoolExecutor(1, f"streamdrift-{self.status.name}")
        self._work: asyncio.Task[None] | None = None
        self._coordinator: MonitorCoordinator | None = None
        self._alarm = FailureAlarm()
        self._failures = 0
        self._restart_after = _FIRST_RESTART

    def prepare(self) -> None:
        """Check all that can be checked before reading, and create the monitor's topics."""
        file, failure = self._files.reload(self._at), self.status.failure
        if failure is not None:
            self.status = Health(name=file.name, blind={}, failure=failure)
            self._log = monitor_log(self.status)
        monitor = file.monitor()
        topic = input_topic(monitor)
        reference = Reference.load(monitor.reference_path)
        # This refuses now what would otherwise fail only on the worker that evaluates.
        ResultBuilder(monitor, reference)
        self.status = MonitorStatus(monitor, reference, blind=self.status.blind, failure=failure)
        if advice := reference.advice(monitor):
            self._log.info(advice)
        self._decoder = Decoder(monitor.input)
        self._cluster = self._pool.connect(monitor)
        check_partitions(monitor.window, topic, len(self._cluster.partitions(topic)))
        ensure_topics(monitor, self._cluster)

    async def on_start(self) -> None:
        self._work = asyncio.create_task(self._run())

    async def on_stop(self) -> None:
        if self._coordinator is not None:
            self._coordinator.wake()
        if self._work is not None:
            _, unfinished = await asyncio.wait([self._work], timeout=_STOP_WITHIN)
            if unfinished:
                self._log.warning("Not stopped after %.0f s. Leaving as it is.", _STOP_WITHIN)
                self._app.abandon()
        self._thread.shutdown()

    @property
    def _loaded(self) -> MonitorStatus:
        assert isinstance(self.status, MonitorStatus)
        return self.status

    async def _run(self) -> None:
        while not self.should_stop:
            try:
                if not self._files.alone:  # The app has prepared one that is alone.
                    await self._wait_for(self.prepare)
                await self._watch()
            except Exception as error:  # noqa: BLE001
                if self._files.alone:
                    await self._wait_for(partial(self._raise_alarm, _reason(error)))
                    self._app.fail(error)
                    return
                await self._report(error)
                await self.sleep(self._restart_after)

    async def _watch(self) -> None:
        status = self._loaded
        self._log.info("Started.", extra={"reference": status.reference.hash})
        while not self.should_stop:
            start = partial(MonitorCoordinator, status, self._cluster, self._decoder)
            self._coordinator = await self._wait_for(start)
            try:
                await self._serve(self._coordinator)
            finally:
                self._coordinator = None
            await self._reconnect()

    async def _report(self, error: Exception) -> None:
        """Say everywhere that the monitor cannot run, and choose when to try it again."""
        status, reason, again = self.status, _reason(error), self.status.failure is not None
        wait = min(2 * self._restart_after, _LAST_RESTART) if again else _FIRST_RESTART
        if reason != status.failure:
            trace = None if isinstance(error, StreamdriftError) else error
            self._log.error("Cannot run, and will be tried again. %s", reason, exc_info=trace)
        status.beat, status.blind, status.failure = time.monotonic(), {}, reason
        self._restart_after = wait
        if again:  # One failure may be a slow broker's, and pages no one.
            await self._wait_for(partial(self._raise_alarm, reason))

    def _raise_alarm(self, reason: str) -> None:
        if (address := self._files[self._at].address) is None:
            return
        reference = self.status.reference.hash if isinstance(self.status, MonitorStatus) else ""
        try:
            self._alarm.fire(address, self._pool.connect(address), reference, reason)
        except Exception as error:  # noqa: BLE001
            self._log.info("No alert can say that the monitor cannot run. %s", _reason(error))

    async def _serve(self, coordinator: MonitorCoordinator) -> None:
        """Work until the worker stops, or so much has failed that a client may be stuck."""
        self._failures = 0
        try:
            while not self.should_stop and self._failures < _MAX_FAILURES:
                self.status.beat = time.monotonic()
                await self._turn(coordinator)
            if self.should_stop:
                await self._wait_for(coordinator.checkpoint)
        except Unavailable as error:
            self._log.warning("%s Stopping without a last checkpoint.", error)
        finally:
            status = self._loaded
            status.evaluating, status.partitions, status.latest = False, {}, None
            await self._wait_for(coordinator.close)

    async def _reconnect(self) -> None:
        """Wait for the brokers, and make the monitor's topics again if they have lost them."""
        monitor, refused_at = self._loaded.monitor, None
        if not self.should_stop:
            self._pool.retire(self._cluster)
            gc.collect()  # Clients close when they are freed, and earlier ones may be in cycles.
        while not self.should_stop:
            self.status.beat, cluster = time.monotonic(), None
            try:
                self._cluster = cluster = await self._wait_for(partial(self._pool.connect, monitor))
                await self._wait_for(partial(ensure_topics, monitor, cluster))
                return
            except StreamdriftError as error:
                # The brokers answer, and say that the input is gone or a topic cannot be made.
                refused = cluster is not None and isinstance(error, ConfigError)
                refused_at = (refused_at or time.monotonic()) if refused else None
                if refused_at is not None and time.monotonic() - refused_at > _TOPIC_RETURNS_WITHIN:
                    raise
                await self._wait_out(error)

    async def _turn(self, coordinator: MonitorCoordinator) -> None:
        """Run one pass of the main loop: do the Kafka I/O, then summarize, then evaluate."""
        try:
            await self._wait_for(coordinator.poll)
            self._failures = 0
        except PartialsLost:
            await self._wait_for(partial(coordinator.drop_evaluate_task, partials_lost=True))
        except Unavailable as error:
            await self._wait_out(error)
        # A stage that fails halfway through a batch starts again from its checkpoint.
        try:
            if coordinator.summarize_task is not None:
                job: Job = Summarize(
                    coordinator.summarize_task, thread=self._thread, computing=self._app.computing
                )
                await self._run_job(self._app.summarize, job)
        except Unavailable as error:
            await self._wait_for(coordinator.drop_summarize_task)
            await self._wait_out(error)
        try:
            if coordinator.evaluate_task is not None and coordinator.evaluate_task.has_work:
                job = Evaluate(
                    coordinator.evaluate_task,
                    self._published,
                    thread=self._thread,
                    computing=self._app.computing,
                )
                await self._run_job(self._app.evaluate, job)
        except PartialsLost:
            await self._wait_for(partial(coordinator.drop_evaluate_task, partials_lost=True))
        except Unavailable as error:
            await self._wait_for(coordinator.drop_evaluate_task)
            await self._wait_out(error)

    async def _published(self, event: Result | Alert) -> None:
        """Tell the status, the log and `app.alerts` of an event already queued for Kafka."""
        self.status.beat = time.monotonic()
        if isinstance(event, Alert):
            fields = {"kind": event.kind, "state": event.state, "incident": event.incident}
            self._log.info("%s", event.summary, extra=fields)
            await self._app.alerts.put(event)
        elif _is_latest(event, self._loaded.latest):
            self._loaded.latest = event

    async def _run_job(self, agent: Any, job: Job) -> None:
        await agent.channel.put(job)
        await job.done

    async def _wait_for(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call)

    async def _wait_out(self, error: StreamdriftError) -> None:
        self._failures += 1
        self.status.blind = {"brokers": str(error)}
        self._log.warning("%s Trying again.", error)
        await self.sleep(_RETRY_AFTER)


def _reason(error: Exception) -> str:
    """The text of an error that nobody foresaw may quote data, so only the log gets that."""
    if isinstance(error, StreamdriftError):
        return printable(str(error))
    return f"An unexpected {type(error).__name__}. The worker's log has the details."


def _is_latest(result: Result, latest: Result | None) -> bool:
    """A revision of an old window is no news. A window from a wrong clock must not stay on top."""
    if latest is None or result.window.end is None or latest.window.end is None:
        return True
    now = to_datetime(time.time_ns() // 1_000)
    if result.window.end > now >= latest.window.end:
        return result.final
    stray = latest.status == "insufficient_data" or latest.window.end > now
    return result.window.end >= latest.window.end or stray
