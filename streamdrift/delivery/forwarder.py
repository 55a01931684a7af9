"""Forwards alerts in order and at least once, and retries without limit.

Each destination reads each monitor's alerts as a consumer group of its own. It commits an alert
only once it is accepted, or is *set aside* on the dead-letter topic of undelivered alerts. So a
destination that is down holds up neither the worker nor another destination.
"""

import asyncio
import logging
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from functools import partial
from typing import TypeVar

import aiohttp

from streamdrift.config.folders import MonitorFiles
from streamdrift.delivery.destinations import Destination
from streamdrift.delivery.posting import Failure, new_session, post
from streamdrift.delivery.retries import Backoff
from streamdrift.delivery.troubles import Troubles
from streamdrift.delivery.wording import headline
from streamdrift.errors import StreamdriftError
from streamdrift.kafka.following import published_topic
from streamdrift.kafka.pool import ClusterPool
from streamdrift.kafka.subscription import Subscription
from streamdrift.kafka.undelivered import UndeliveredAlert, UndeliveredTopic
from streamdrift.records.events import Alert

T = TypeVar("T")

_REMIND_EVERY = 30.0  # Seconds. Alertmanager's resolve_timeout is five minutes by default.

_WHERE_TO_LOOK = "`streamdrift alerts MONITOR --undelivered` shows what was set aside."

log = logging.getLogger("streamdrift.delivery")


class Forwarder:
    """Brings one monitor's alerts to one destination.

    It waits for brokers on a thread of its own, so that a silent cluster holds up no other monitor.
    """

    def __init__(
        self, destination: Destination, session: aiohttp.ClientSession, pool: ClusterPool
    ) -> None:
        self.refused = 0
        """How many alerts this run has set aside."""
        self._destination = destination
        self._session = session
        self._pool = pool
        self._thread = ThreadPoolExecutor(1, destination.name)
        self._tick = pool.allowance.pause(0.1, each=0.02, most=2)
        self._backoff = Backoff()
        self._remind_at = time.monotonic()
        self._saw_no_topic = False

    async def run(self, troubles: Troubles, at: int, *, only_new: bool, stop_at_end: bool) -> None:
        """Forward the alerts of the monitor at this position among the files."""
        again = False
        with self._thread:
            while True:
                try:
                    await self._ask(partial(self._subscribe, troubles, at, again, only_new))
                    try:
                        return await self._forward(stop_at_end)
                    finally:
                        await self._ask(self._subscription.close)
                except StreamdriftError as error:
                    wait, again = troubles.report(at, error), True
                if stop_at_end:
                    return None
                await asyncio.sleep(wait)

    def _subscribe(self, troubles: Troubles, at: int, again: bool, only_new: bool) -> None:
        monitor, name = troubles.address(at, reload=again), self._destination.name
        cluster = self._pool.connect(monitor)
        # On a topic that was made since the start, every alert is new.
        self._saw_no_topic |= not cluster.partitions(monitor.topic("alerts"))
        published_topic(cluster, monitor, "alerts", wait=False)
        group, only_new = f"forward.{monitor.name}.{name}", only_new and not self._saw_no_topic
        self._undelivered = UndeliveredTopic(monitor, cluster)
        self._subscription = Subscription(monitor, cluster, group, only_new=only_new)
        log.info("Forwarding the alerts of %s to %s.", monitor.name, name)

    async def _forward(self, stop_at_end: bool) -> None:
        subscription = self._subscription
        while True:
            alert = await self._ask(subscription.next_alert)
            if self._backoff.is_waiting(time.monotonic()):
                await asyncio.sleep(self._tick)
            elif alert is not None:
                await self._deliver(alert)
            elif subscription.caught_up and time.monotonic() >= self._remind_at:
                await self._remind()
            elif subscription.caught_up and stop_at_end:
                return
            else:
                await asyncio.sleep(self._tick)

    async def _ask(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call)

    async def _deliver(self, alert: Alert) -> None:
        destination = self._destination
        message = destination.message(alert, self._subscription.firing)
        failure = await post(self._session, destination, message)
        if failure is None:
            await self._move_on()
            log.info("Sent to %s: %s", destination.name, headline(alert))
        elif failure.permanent:
            await self._set_aside(UndeliveredAlert(destination.name, failure.reason, alert))
        else:
            self._postpone(failure)

    async def _set_aside(self, refused: UndeliveredAlert) -> None:
        try:
            await self._ask(partial(self._undelivered.add, refused))
        except StreamdriftError as error:
            why = f"{refused.reason}, and later alerts wait until this one can be set aside"
            self._postpone(Failure(f"{why}. {str(error).rstrip('.')}"))
            return
        self.refused += 1
        await self._move_on()
        log.error(
            "%s: %s. Set aside the alert %r (%s) on %s. %s",
            refused.destination,
            refused.reason,
            refused.alert.id,
            headline(refused.alert),
            self._undelivered.name,
            _WHERE_TO_LOOK,
        )

    async def _remind(self) -> None:
        """Send each reminder by itself, so that one that is refused costs no other."""
        destination = self._destination
        for alert in self._subscription.firing.values():
            if (reminder := destination.reminder(alert)) is None:
                continue
            failure = await post(self._session, destination, reminder)
            if failure and not failure.permanent:
                self._postpone(failure)
                return
            if failure:
                log.error("%s: %s, for %s", destination.name, failure.reason, headline(alert))
        self._backoff.reset()
        self._remind_at = time.monotonic() + _REMIND_EVERY

    async def _move_on(self) -> None:
        await self._ask(self._subscription.acknowledge)
        self._backoff.reset()

    def _postpone(self, failure: Failure) -> None:
        wait = self._backoff.postpone(time.monotonic(), failure.retry_after)
        log.warning("%s: %s. Trying again in %.1f s.", self._destination.name, failure.reason, wait)


async def forward(
    files: MonitorFiles,
    destinations: Sequence[Destination],
    *,
    only_new: bool = False,
    stop_at_end: bool = False,
) -> None:
    """Forward until SIGTERM or, with `stop_at_end`, until no alert waits.

    A run to the end raises `StreamdriftError` if it set alerts aside, or left a monitor out.
    """
    pool, troubles = ClusterPool(len(files)), Troubles(files)
    async with AsyncExitStack() as stack:
        forwarders: list[tuple[Forwarder, int]] = []
        for destination in destinations:
            # A session has only so many connections, which a silent destination would use up.
            session = await stack.enter_async_context(new_session())
            forwarders += [(Forwarder(destination, session, pool), at) for at in range(len(files))]
        try:
            async with asyncio.TaskGroup() as tasks:
                running = [
                    tasks.create_task(
                        each.run(troubles, at, only_new=only_new, stop_at_end=stop_at_end)
                    )
                    for each, at in forwarders
                ]
                # SIGTERM cancels the tasks. Raised as a KeyboardInterrupt inside one, it would be
                # logged as that task's failure.
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, _cancel, running)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
    if stop_at_end:
        if refused := sum(each.refused for each, _ in forwarders):
            raise StreamdriftError(f"Alerts that were refused: {refused}. {_WHERE_TO_LOOK}")
        troubles.raise_if_any()


def _cancel(tasks: Sequence[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
