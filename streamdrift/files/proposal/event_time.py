"""Guessing which field holds the event time, from its name, its values and their order."""

import numpy as np
import polars as pl

from streamdrift.config.base import DAY
from streamdrift.config.input import Input
from streamdrift.decoding.time_of_day import clock_texts, since_midnight
from streamdrift.decoding.times import NO_TIME, read_times
from streamdrift.files.format_inference import compact_date_pattern
from streamdrift.files.proposal.fields import MIN_SHARE, Field, named
from streamdrift.records.batch import Ints

# A number is taken for an epoch time only if it falls between these years.
_MODERN_TIMES = np.array(["1990", "2100"], "datetime64[us]").view(np.int64)
_SAMPLE_SIZE = 200  # Values of each field that are tried as times.

# Patterns for the whole of a name in snake case, the likeliest first.
_TIMESTAMP = r"timestamp|(event|prediction|request|inference)_(time|timestamp|ts|date)|ts|datetime"
_EVENT_TIME = (
    _TIMESTAMP,
    r"(time|date|datetime|timestamp|epoch)(_(time|stamp|hour|s|ms|us|ns|utc|gmt|local))*"
    r"|created|occurred|predicted|scored",
    r"(created|occurred|predicted|scored|applied|logged|recorded|received|event|transaction|trans"
    r"|txn|order|invoice|application|log)_(at|on|time|date|datetime|timestamp|ts|dt)",
)
ANY_TIME = (r".*(timestamp|epoch).*", r"(.+_)?(time|date|datetime|ts|at|dt)(_(s|ms|us|ns|utc))?")
_OTHER_DATE = r".*(birth|dob|expir|due|signup|joined).*"
_TIME_OF_DAY = r"time|time_of_day|tod|clock|uhrzeit|zeit|heure|hora|ora"
_HOUR = r"hour|hr|hour_of_day"


def find_timestamp(fields: list[Field]) -> Field | None:
    """Return the index if it holds times, or else the likeliest field of times.

    A name such as `last_purchase` may describe the row's subject and not the event. Such a field is
    taken only if the rows are in its order.
    """
    times = [f for f in fields if f.is_filled and not f.is_named(_OTHER_DATE) and is_time(f)]
    certain = [field for field in times if field.is_index] + named(times, *_EVENT_TIME)
    return next(iter(certain or filter(_is_in_order, named(times, *ANY_TIME, ".*"))), None)


def find_time_of_day(date: Field, fields: list[Field]) -> Field | None:
    """Return the field that completes a timestamp of whole days, as `Time` does `Date`."""
    if any((times % DAY).any() for times in _parsed_times(date.text.head(_SAMPLE_SIZE), date)):
        return None
    clocks = [field for field in fields if field.is_filled and _is_clock(field)]
    # order_date pairs with order_time.
    twin = date.name.replace("date", "time").replace("day", "time")
    return next(iter(named(clocks, twin, _TIME_OF_DAY, _HOUR)), None)


def is_time(field: Field) -> bool:
    if field.values.dtype in (pl.Datetime, pl.Date):
        return True
    if field.values.dtype.is_nested():
        return False
    some = field.text.head(_SAMPLE_SIZE)
    if field.numbers is not None:
        if field.is_named(_TIMESTAMP):
            return True
        if not any(map(field.is_named, _EVENT_TIME + ANY_TIME)):
            return False
    return len(some) > 0 and any(
        len(times) >= MIN_SHARE * len(some) for times in _parsed_times(some, field)
    )


def _parsed_times(text: pl.Series, field: Field) -> list[Ints]:
    """Return the times that can be read with the day first, and those with the month first."""
    pattern = None if field.numbers is None else compact_date_pattern(text)
    readings = []
    for day_first in (True, False):
        input = Input(numeric=("any",), day_first=day_first, timestamp_format=pattern)
        times = read_times(text, input)
        usable = times != NO_TIME
        if field.numbers is not None and not pattern:  # `air_time` holds minutes, not a timestamp.
            usable &= _MODERN_TIMES.searchsorted(times) == 1
        readings.append(times[usable])
    return readings


def _is_in_order(field: Field) -> bool:
    """Tell whether the times are mostly sorted: from row to row, or over the data as a whole.

    The first holds for sorted partitions laid end to end, and the second for sorted data with local
    disorder.
    """
    times = max(_parsed_times(field.text, field), key=len)
    steps = np.sign(np.diff(times))
    if not steps.any():
        return False
    trend = np.corrcoef(np.unique(times, return_inverse=True)[1], np.arange(len(times)))[0, 1]
    # Both measures are near 0 for shuffled rows and near 1 for sorted ones.
    return bool(max(abs(steps[steps != 0].mean()), abs(trend)) >= 0.5)


def _is_clock(field: Field) -> bool:
    # A bare number may be an hour, or the minutes that something took.
    if field.numbers is not None and not field.values.dtype.is_temporal():
        return field.is_named(_HOUR) and bool(np.isin(field.numbers, range(25)).all())
    some = clock_texts(field.values.drop_nulls().head(_SAMPLE_SIZE))
    return len(some) > 0 and since_midnight(some).count() >= MIN_SHARE * len(some)
