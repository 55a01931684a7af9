"""From an incident's id to the table of its rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from streamdrift.config import Monitor
from streamdrift.engine import config_fingerprint
from streamdrift.engine.baselines import accept_at
from streamdrift.errors import ConfigError, StreamdriftError
from streamdrift.examples.bad_records import bad_records, duplicates, republished
from streamdrift.examples.locating import window_number
from streamdrift.examples.ranking import Ranker, telling
from streamdrift.examples.reading import WindowReader
from streamdrift.examples.table import tabulate
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.controls import read_controls
from streamdrift.kafka.following import published_topic
from streamdrift.kafka.history import Published, open_incidents, read_alerts
from streamdrift.records.controls import Accept, Undo
from streamdrift.records.events import Alert
from streamdrift.reference import Reference
from streamdrift.wording import listing, percent

MAX_LIMIT = 10_000

_NO_ROWS = {
    "no_data": "It says that no rows came, or too few to judge. Check the producers and `status`.",
    "volume": "It says that rows are lacking, and those that came are not at fault. Check the "
    "producers.",
    "performance": "It rests on labels that came later, on another topic. Look at its window's "
    "result on the performance topic.",
}

# Incidents of `data_quality` differ only in their summaries, which begin with these words.
_DUPLICATES = re.compile(r"\S+ of \S+ rows were duplicates")
_BLIND = re.compile("The model is not watched")
_REPUBLISHED = re.compile(r"\S+ of the last \S+ (records were rejected|rows were late)")
_FUTURE = re.compile(r"\S+ of the last \S+ rows have times")


class Found(NamedTuple):
    alert: Alert
    """The incident's latest firing alert, from whose window the rows come."""
    table: pl.DataFrame
    notes: list[str]


def find_rows(monitor: Monitor, reference: Reference, incident: str, limit: int) -> Found:
    if not 1 <= limit <= MAX_LIMIT:
        raise ConfigError(f"The limit must be from 1 to {MAX_LIMIT:,} rows, not {limit:,}.")
    cluster = Cluster.of(monitor)
    published_topic(cluster, monitor, "alerts", wait=False)
    published = latest_firing(read_alerts(cluster, monitor), monitor.name, incident)
    alert = published.alert
    if why := _why_no_rows(alert):
        raise StreamdriftError(f"The {alert.kind} incident {alert.incident} has no rows. {why}")
    of_quality = alert.kind == "data_quality"
    if of_quality and _REPUBLISHED.match(alert.summary):
        if not len(table := republished(cluster, monitor, published, limit)):
            raise StreamdriftError(
                f"Retention has deleted the incident's records from {monitor.topic('rejected')}."
            )
        return Found(alert, table, [f"These are from {monitor.topic('rejected')}."])

    repeated = of_quality and _DUPLICATES.match(alert.summary)
    reader = WindowReader(cluster, monitor, published, lead_in=of_quality and not repeated)
    if repeated:
        table = duplicates(monitor, reader.gather(), limit)
    elif of_quality:
        blind = bool(_BLIND.match(alert.summary))
        table = bad_records(monitor, reference, reader, limit, blind=blind)
    else:
        rows, findings = reader.gather(), telling(alert.findings)
        ranker = Ranker(monitor.input, _in_force(monitor, reference, alert), rows.batch)
        chosen = ranker.choose(findings, limit)
        first = [name for each in findings for name in each.features]
        first += [monitor.input.segment_by or "" for each in findings if each.segment]
        table = tabulate(
            monitor.input,
            rows[np.array([each.row for each in chosen], np.int64)],
            [each.why for each in chosen],
            first,
            [each.expected for each in chosen],
        )
    return Found(alert, table, _notes(alert, reference, reader, len(table), limit))


def latest_firing(alerts: Sequence[Published], monitor: str, prefix: str) -> Published:
    """Find an incident's alert by the start of its id. A firing alert's own id finds that one."""
    prefix, fired = prefix.strip().lower(), [it for it in alerts if it.alert.state == "firing"]
    named = {it.alert.incident: it for it in fired if it.alert.incident.startswith(prefix)}
    named = named or {it.alert.id: it for it in fired if it.alert.id.startswith(prefix)}
    if prefix and len(named) == 1:
        return named.popitem()[1]
    if prefix and named:
        raise ConfigError(
            f"{len(named):,} incidents of {monitor} begin with {prefix!r}: "
            f"{listing(sorted(named))}. Give more of the id."
        )
    ids = [each.alert.incident for each in open_incidents(alerts)]
    hint = f"Open now: {listing(ids)}." if ids else "None is open now."
    raise ConfigError(
        f"{monitor} has no incident {prefix!r}. {hint} `streamdrift alerts` shows earlier ones."
    )


def _why_no_rows(alert: Alert) -> str | None:
    if alert.kind == "data_quality" and _FUTURE.match(alert.summary):
        return (
            "It concerns every row with a time in the future. Look at the topic's newest records."
        )
    return _NO_ROWS.get(alert.kind)


def _in_force(monitor: Monitor, reference: Reference, alert: Alert) -> Reference:
    """Return the reference with any baseline that had been accepted by the alert's window."""
    controls = read_controls(monitor, config_fingerprint(monitor, reference))[0]
    accepts = [each for each in controls if isinstance(each, Accept)]
    undos = [each for each in controls if isinstance(each, Undo)]
    accept = accept_at(accepts, undos, window_number(alert.window))
    return reference.with_baseline(accept.baseline) if accept else reference


def _notes(
    alert: Alert, reference: Reference, reader: WindowReader, shown: int, limit: int
) -> list[str]:
    whole = reader.read >= reader.rows
    among = f"{reader.read:,}" if whole else f"{reader.read:,} of the {reader.rows:,}"
    rest = " No others stand out." if 0 < shown < limit else ""
    notes = [f"Chose {shown or 'none'} after reading {among} rows of its window.{rest}"]
    if reader.deleted:
        notes.append(f"Retention has deleted {percent(reader.deleted)} of the window's records.")
    if alert.reference != reference.hash:
        notes.append("The alert is of another reference. The rows were held to the present one.")
    return notes
