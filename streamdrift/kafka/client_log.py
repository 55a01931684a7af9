"""librdkafka's log lines, on their way to `logging`."""

import logging
import time
from collections.abc import Callable

from streamdrift.kafka.failures import tidy

# Warnings that mean nothing here. One block configures every client, so each sees properties meant
# for another, and a new cluster takes a moment to hand out its first producer id. A fatal error
# also reaches the client's owner, which explains it or gets round it.
_ROUTINE = ("CONFWARN", "GETPID", "FATAL")

# While the brokers are away, each client reports the same failure twenty times a second.
_REPEAT_AFTER = 30.0


class ClientLog:
    """What a client takes as its `logger`. Drops credentials, and failures just reported."""

    def __init__(
        self, log: logging.Logger, redact: Callable[[str], str], loudest: int = logging.CRITICAL
    ) -> None:
        self._log = log
        self._redact = redact
        self._loudest = loudest
        self._reported: set[str] = set()
        self._forget_at = 0.0

    def log(self, level: int, form: str, facility: str, client: str, text: str) -> None:
        level = logging.DEBUG if facility in _ROUTINE else min(level, self._loudest)
        if facility != "FAIL" or self._is_news(tidy(text)):
            self._log.log(level, "%s", self._redact(form % (facility, client, text)))

    def _is_news(self, failure: str) -> bool:
        if time.monotonic() > self._forget_at:
            self._reported, self._forget_at = set(), time.monotonic() + _REPEAT_AFTER
        news = failure not in self._reported
        self._reported.add(failure)
        return news
