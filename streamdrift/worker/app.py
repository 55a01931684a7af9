"""The Faust app.

Faust runs the services, agents, channels and web views, and confluent-kafka does all Kafka I/O.
Faust's own transport hands over one message at a time, at over twenty times this worker's cost.
"""

import asyncio
import gc
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from faust.app.base import BootStrategy as FaustBootStrategy
from threadpoolctl import threadpool_limits

from streamdrift.config import Monitor
from streamdrift.config.folders import MonitorFiles
from streamdrift.errors import ConfigError, StreamdriftError
from streamdrift.kafka.pool import ClusterPool
from streamdrift.worker import agents, malloc, web
from streamdrift.worker.faust_internals import BaseApp, Web
from streamdrift.worker.listening import DEFAULT_PORT, listen
from streamdrift.worker.logs import faust_log, log
from streamdrift.worker.runner import Runner
from streamdrift.worker.status import Health

_SETTINGS = {
    # Never connected to. Naming this driver keeps Faust from importing its default one.
    "broker": "confluent://unused",
    "web_bind": "127.0.0.1",
    "web_host": "127.0.0.1",
    "web_in_thread": False,
    "worker_redirect_stdouts": False,
}

# A batch is some tens of thousands of objects without a cycle, all freed by their counts.
_GC_THRESHOLD = 200_000


class _Statuses:
    """The runners' statuses as they are now. A monitor that is tried again gets a new one."""

    def __init__(self, runners: list[Runner]) -> None:
        self._runners = runners

    def __iter__(self) -> Iterator[Health]:
        return (runner.status for runner in self._runners)


class App(BaseApp):
    """A worker for some monitors, given as files, folders or settings. The rest are Faust's."""

    logger = faust_log

    class BootStrategy(FaustBootStrategy):
        enable_kafka = False
        enable_sensors = False

    def __init__(
        self, *monitors: str | Path | Monitor, web_port: int | None = None, **settings: Any
    ) -> None:
        super().__init__("streamdrift", **{**_SETTINGS, **settings})
        self.alerts: Any = self.channel()
        """Each `Alert` that this worker publishes, for your own agents."""
        self.summarize: Any = self.agent(self.channel(), name="summarize")(agents.summarize)
        self.evaluate: Any = self.agent(self.channel(), name="evaluate")(agents.evaluate)
        self.computing = asyncio.Lock()
        self.runners: list[Runner] = []
        self.failure: Exception | None = None
        self._monitors = monitors
        self._port = web_port  # Kept from Faust, which refuses 0: any free port.

    def topic(self, *topics: str, **options: Any) -> NoReturn:
        raise ConfigError(
            "app.topic() would receive nothing, because streamdrift does its own Kafka I/O. "
            "For the monitor's alerts, use the channel app.alerts: @app.agent(app.alerts)."
        )

    def prepare(self) -> None:
        """Make the start-up checks, so that a mistake ends in one message before work begins.

        The monitors of a fleet make their own, later, so that none waits for another's.
        """
        files = MonitorFiles(self._monitors)
        pool = ClusterPool(len(files))
        self.runners = [Runner(self, files, at, pool) for at in range(len(files))]
        self.summarize.concurrency = self.evaluate.concurrency = len(files)
        if files.alone:
            self.runners[0].prepare()
        else:
            malloc.share_arenas()
        if self.conf.web_enabled:
            self._open_web()

    def run(self) -> None:
        """Work until SIGTERM or SIGINT, or raise what ended the work."""
        self.prepare()
        asyncio.run(self._run())
        if self.failure is not None:
            raise self.failure

    def fail(self, error: Exception) -> None:
        """End the worker in good order."""
        if self.failure is None:
            self.failure = error
            self._ending = asyncio.create_task(self._end(error))

    def abandon(self) -> NoReturn:
        """Exit at once. A Kafka client that waits for a silent broker cannot be interrupted."""
        os._exit(self._tell_failure())

    async def on_first_start(self) -> None:
        # This replaces making Faust's data folder, for which there is no use.
        if not self.runners:
            try:
                self.prepare()
            except StreamdriftError as error:
                self.failure = error
                raise SystemExit(self._tell_failure()) from None

    async def on_start(self) -> None:
        self.finalize()
        self.flow_control.resume()  # Channels start suspended, until Faust's own consumer joins.
        threadpool_limits(1)  # BLAS threads spin between calls, and these calls are small.
        gc.freeze()
        gc.set_threshold(_GC_THRESHOLD)

    async def on_started(self) -> None:
        await super().on_started()
        for runner in self.runners:
            await self.add_runtime_dependency(runner)

    async def on_stop(self) -> None:
        await self._stop_runners()
        await super().on_stop()

    def _tell_failure(self) -> int:
        """Log what ended the work, if anything did, and return the exit status."""
        if self.failure is None:
            return 0
        known = self.failure if isinstance(self.failure, StreamdriftError) else None
        log.error("%s", self.failure, exc_info=None if known else self.failure)
        return known.exit_status if known else 1

    def _open_web(self) -> None:
        # `faust worker --web-port` sets the port after the app is made.
        chosen = self._port if self.conf.web_port == DEFAULT_PORT else self.conf.web_port
        assert isinstance(self.web, Web)
        self.web.socket = listen(self.conf.web_bind, chosen)
        web.mount(self, _Statuses(self.runners))
        host, port, *_ = self.web.socket.getsockname()
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        log.info("Serving health, metrics and the live page.", extra={"url": url})

    async def _run(self) -> None:
        interrupted = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, interrupted.set)
        await self.start()
        await self.wait(interrupted.wait())
        await self.stop()

    async def _stop_runners(self) -> None:
        await asyncio.gather(*(runner.stop() for runner in self.runners))

    async def _end(self, error: Exception) -> None:
        await self._stop_runners()
        if self.in_worker:
            self.exit_worker(self._tell_failure())
        else:
            self.crash_now(error)
