"""Forwarding alerts: in order, at least once, and for as long as it takes.

Each destination reads the alert topic as a consumer group of its own, and commits an alert only
once it is accepted. So one that is down holds up neither the worker nor another destination.
"""

import asyncio
import logging
import os
import random
import signal
import ssl
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

import aiohttp

from streamdrift.config import Monitor
from streamdrift.delivery.destinations import Destination
from streamdrift.delivery.wording import headline
from streamdrift.kafka.subscription import Subscription
from streamdrift.records.events import to_json

# All in seconds.
_TICK = 0.1
_REQUEST_TIMEOUT = 15
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 15.0
_LONGEST_RETRY_AFTER = 300
_REMIND_EVERY = 30.0  # Alertmanager's resolve_timeout is five minutes by default.

log = logging.getLogger("streamdrift.delivery")


class Forwarder:
    """Brings one subscription's alerts to one destination."""

    def __init__(
        self, subscription: Subscription, destination: Destination, session: aiohttp.ClientSession
    ) -> None:
        self._subscription = subscription
        self._destination = destination
        self._session = session
        self._wait = _FIRST_WAIT
        self._retry_at = self._remind_at = time.monotonic()

    async def run(self, stop_at_end: bool) -> None:
        subscription, destination = self._subscription, self._destination
        while True:
            alert = subscription.next_alert()
            if time.monotonic() < self._retry_at:
                await asyncio.sleep(_TICK)
            elif alert is not None:
                if await self._post(destination.message(alert, subscription.firing)):
                    subscription.acknowledge()
                    log.info("Sent to %s: %s", destination.name, headline(alert))
            elif subscription.caught_up and time.monotonic() >= self._remind_at:
                reminder = destination.reminder(subscription.firing)
                if reminder is None or await self._post(reminder):
                    self._remind_at = time.monotonic() + _REMIND_EVERY
            elif subscription.caught_up and stop_at_end:
                return
            else:
                await asyncio.sleep(_TICK)

    async def _post(self, message: object) -> bool:
        """Send once. If that fails, say why and set the time of the next try."""
        asked = 0
        try:
            # A redirect would turn the POST into a GET, or take it where no one configured.
            async with self._session.post(
                self._destination.url,
                data=to_json(message),
                headers={"Content-Type": "application/json", **self._destination.headers},
                allow_redirects=False,
            ) as response:
                if 200 <= response.status < 300:
                    self._wait = _FIRST_WAIT
                    return True
                problem = _refusal(response.status)
                if (retry_after := response.headers.get("Retry-After", "")).isdecimal():
                    asked = min(int(retry_after[:9]), _LONGEST_RETRY_AFTER)
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = _fault(error)
        wait = max(asked, self._wait * random.uniform(0.7, 1))
        self._wait = min(2 * self._wait, _LONGEST_WAIT)
        self._retry_at = time.monotonic() + wait
        log.warning("%s: %s. Trying again in %.1f s.", self._destination.name, problem, wait)
        return False


async def forward(
    monitor: Monitor,
    destinations: Sequence[Destination],
    *,
    only_new: bool = False,
    stop_at_end: bool = False,
) -> None:
    """Forward until SIGTERM or, with `stop_at_end`, until every destination has every alert."""
    timeout = aiohttp.ClientTimeout(total=_REQUEST_TIMEOUT)
    async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as session:
        with ExitStack() as stack:
            forwarders = []
            for destination in destinations:
                group = f"forward.{monitor.name}.{destination.name}"
                subscription = Subscription(monitor, group, only_new=only_new, wait=not stop_at_end)
                stack.enter_context(closing(subscription))
                forwarders.append(Forwarder(subscription, destination, session))
                log.info("Forwarding the alerts of %s to %s.", monitor.name, destination.name)
            try:
                async with asyncio.TaskGroup() as tasks:
                    running = [tasks.create_task(each.run(stop_at_end)) for each in forwarders]
                    # As a KeyboardInterrupt, the signal could strike inside a task, and be logged.
                    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, _cancel, running)
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None


def _cancel(tasks: Sequence[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()


def _refusal(status: int) -> str:
    lasting = status < 500 and status not in (408, 429)
    return f"HTTP {status}" + (", so check the URL and its credentials" if lasting else "")


def _fault(error: Exception) -> str:
    """Name a failure without the error's own text, which quotes the URL."""
    if isinstance(error, TimeoutError):
        return f"no answer in {_REQUEST_TIMEOUT} s"
    if isinstance(error, ssl.SSLError | aiohttp.ClientSSLError):
        return "TLS failed (SSL_CERT_FILE can name a private authority)"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name is unknown"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return type(error).__name__
