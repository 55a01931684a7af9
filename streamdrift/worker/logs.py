"""The worker's log: a JSON object a line for collectors, or plain lines for a terminal."""

import logging
from datetime import UTC, datetime
from typing import Any

import orjson

from streamdrift.config import Monitor
from streamdrift.records.text import printable
from streamdrift.worker.status import Health

log = logging.getLogger("streamdrift.worker")
faust_log = logging.getLogger("faust.app")
"""For what our subclasses of Faust's services say in Faust's words."""

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _MonitorLog(logging.LoggerAdapter[logging.Logger]):
    def process(self, msg: Any, kwargs: Any) -> Any:
        return msg, {**kwargs, "extra": {**(self.extra or {}), **kwargs.get("extra", {})}}


def monitor_log(monitor: Monitor | Health) -> _MonitorLog:
    """Return a logger whose lines name the monitor."""
    return _MonitorLog(log, {"monitor": monitor.name})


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
