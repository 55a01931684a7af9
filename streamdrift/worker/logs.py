"""The worker's log: a JSON object a line for collectors, or plain lines for a terminal."""

import logging
import re
from datetime import UTC, datetime
from typing import Any

import orjson

from streamdrift.config import Monitor
from streamdrift.records.text import printable

log = logging.getLogger("streamdrift.worker")
faust_log = logging.getLogger("faust.app")
"""For what our subclasses of Faust's services say in Faust's words."""

_QUIET = 60.0
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _MonitorLog(logging.LoggerAdapter[logging.Logger]):
    def process(self, msg: Any, kwargs: Any) -> Any:
        return msg, {**kwargs, "extra": {**(self.extra or {}), **kwargs.get("extra", {})}}


def monitor_log(monitor: Monitor) -> _MonitorLog:
    """Return a logger whose lines name the monitor."""
    return _MonitorLog(log, {"monitor": monitor.name})


class Muffler(logging.Filter):
    """In an outage each Kafka client complains many times a second. Once in a while will do."""

    def __init__(self) -> None:
        super().__init__()
        self._heard: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        line = record.getMessage()
        if line.startswith("FAIL"):
            self._heard = {k: at for k, at in self._heard.items() if at > record.created - _QUIET}
            complaint = re.sub(r"\[.*?]|\(after .*", "", line)
            return self._heard.setdefault(complaint, record.created) == record.created
        # A worker either exits with its own message, or goes on with the classic group protocol.
        return not line.startswith("FATAL")


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        message = record.getMessage().encode(errors="replace").decode()
        fields = {key: value for key, value in vars(record).items() if key not in _STANDARD}
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            line = {"time": time, "level": level, "logger": record.name, "message": message}
            line |= fields | ({"exception": trace} if trace else {})
            return orjson.dumps(line, default=str, option=orjson.OPT_UTC_Z).decode()
        details = "".join(f" {key}={value}" for key, value in fields.items())
        text = printable(f"{time:%H:%M:%S} {level:<7} {message}{details}")
        return f"{text}\n{trace}" if trace else text


def log_to_stderr(level: str, *, as_json: bool) -> None:
    """Set up the process's logging. Libraries are heard from only when something is wrong."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=as_json))
    ours = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(level=max(ours, logging.WARNING), handlers=[handler], force=True)
    logging.getLogger("streamdrift").setLevel(ours)
    logging.captureWarnings(True)
