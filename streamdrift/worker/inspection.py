"""Whether monitors are working and whether anything is wrong, from Kafka alone."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from streamdrift.config import Monitor
from streamdrift.config.folders import MonitorFile, MonitorFiles
from streamdrift.engine.baselines import accept_in_force
from streamdrift.engine.muting import mutes_in_force
from streamdrift.errors import ConfigError, StreamdriftError
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.groups import count_members
from streamdrift.kafka.history import open_incidents, read_alerts
from streamdrift.kafka.outages import count_partitions, extents, has_records_since
from streamdrift.kafka.pool import ClusterPool
from streamdrift.records.control_reports import AcceptReport, MuteReport
from streamdrift.records.events import Alert
from streamdrift.worker.failure_alarm import CANNOT_RUN
from streamdrift.worker.status import STALLED_AFTER
from streamdrift.worker.store import CheckpointStore, LatestWindow, election_group

Verdict = Literal["ok", "blind", "failed", "stopped", "unknown"]

# The threads mostly wait for brokers. Each holds one monitor's checkpoints.
_AT_ONCE = 32

_NO_WORKER = "No worker is running it."
_NO_PROGRESS = "No worker has reported progress for two minutes. They are starting, or stuck."


@dataclass(kw_only=True)
class StatusReport:
    """One monitor, as Kafka shows it."""

    monitor: str
    health: Verdict = "unknown"
    problems: dict[str, str] = field(default_factory=dict)
    """A sentence for each cause."""
    workers: int | None = None
    lag: int | None = None
    """Offsets of the input that lie past the checkpoints."""
    latest: LatestWindow | None = None
    incidents: list[Alert] = field(default_factory=list)
    """The latest alert of each open incident, unless it has been muted from the start."""
    mutes: list[MuteReport] = field(default_factory=list)
    baseline: AcceptReport | None = None
    """The accept in force. None stands for the reference's own baseline, or a rolling one."""


def inspect(files: MonitorFiles) -> list[StatusReport]:
    """Report on each monitor. A mistake is raised only if it is that of a monitor given alone."""
    report_on = partial(_report, ClusterPool(len(files)), files.alone)
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        return list(threads.map(report_on, files))


def _report(pool: ClusterPool, alone: bool, file: MonitorFile) -> StatusReport:
    report = StatusReport(monitor=file.name)
    try:
        if file.address is not None:
            _ask_kafka(report, file.address, pool.connect(file.address))
    except StreamdriftError as error:
        if alone and isinstance(error, ConfigError):
            raise
        report.problems["kafka"] = str(error)
    if file.problem is not None:
        report.problems["file"] = file.problem
    return report


def _ask_kafka(report: StatusReport, monitor: Monitor, cluster: Cluster) -> None:
    """Fill in a report. Its health is set last, and stays unknown if a question fails."""
    problems: dict[str, str] = {}
    if cluster.partitions(monitor.topic("alerts")):
        for alert, epoch, _ in open_incidents(read_alerts(cluster, monitor)):
            report.incidents.append(alert)
            problems |= {"failed": alert.summary} if epoch == CANNOT_RUN else {}
    report.workers = count_members(cluster, election_group(monitor, cluster))
    blind = {}
    if cluster.partitions(monitor.topic("checkpoints")):
        with closing(CheckpointStore(monitor, cluster)) as store:
            store.table.catch_up()
            _read_state(report, store)
            blind = store.outlook.blind
    if problems:
        report.health, report.problems = "failed", problems
    elif not report.workers:
        report.health, report.problems = "stopped", {"stopped": _NO_WORKER}
    else:
        if not has_records_since(cluster, monitor.topic("partials"), time.time() - STALLED_AFTER):
            blind = {"stalled": _NO_PROGRESS} | blind
        report.health, report.problems = "blind" if blind else "ok", blind


def _read_state(report: StatusReport, store: CheckpointStore) -> None:
    """Add what the checkpoints topic holds. It outlasts the workers."""
    report.latest = store.outlook.latest
    controls = store.controls.all()
    report.mutes = [MuteReport.of(it) for it in mutes_in_force(controls, time.time_ns() // 1_000)]
    if (epoch := store.epoch) is None:
        return
    if accept := accept_in_force(controls, epoch.fingerprint):
        report.baseline = AcceptReport.of(accept)
    with suppress(StreamdriftError):  # The input may be gone, or closed to whoever asks.
        partitions = range(count_partitions(store.cluster, epoch.topic))
        report.lag = 0
        for number, held in extents(store.cluster, epoch.topic, partitions).items():
            offset, _ = store.place(epoch, number) or (epoch.offsets.get(number, 0), 0)
            report.lag += max(0, held.stop - offset)
