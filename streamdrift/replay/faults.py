"""Faults to inject into a backtest, to learn what a monitor would have caught."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from math import isfinite
from typing import Literal, get_args

import numpy as np

from streamdrift.config.times import parse_time
from streamdrift.errors import ConfigError, suggest
from streamdrift.records.batch import Batch, Flags, Floats, Ints, to_frame
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.records.embedding import ABSENT, ZERO, EmbeddingColumn
from streamdrift.records.profile import Profile
from streamdrift.reference import Reference
from streamdrift.replay.source import RowSource
from streamdrift.schema import FeatureSchema
from streamdrift.windows.cutting import group, number
from streamdrift.wording import listing

Kind = Literal["shift", "scale", "nulls", "frozen", "shuffle"]

_DEFAULTS = {"shift": "1sd", "scale": "2"}
_NOT_A_BOUNDARY = (
    "does not say when the fault strikes. "
    "Write a time such as 2026-03-01T09:30, or row:5000, or window:12."
)


@dataclass(frozen=True)
class Fault:
    """Something that goes wrong with one or more features from `at` on, or `until` it ends.

    Those are event times, or `"row:5000"` or `"window:12"`, counted from 0.
    """

    kind: Kind
    features: str | Sequence[str]
    at: date | str
    until: date | str | None = None
    by: float | str | None = None
    """What `shift` adds (`20`, or `"0.5sd"` in reference deviations), the factor of `scale`, or
    the value that `frozen` keeps. By default `"1sd"`, 2, and the reference's mean or mode. A
    frozen embedding keeps the first vector that the fault strikes."""
    share: float = 1.0
    """The share of rows that it affects."""

    @property
    def names(self) -> list[str]:
        return [self.features] if isinstance(self.features, str) else list(self.features)

    def __str__(self) -> str:
        by = _DEFAULTS.get(self.kind) if self.by is None else self.by
        what = {
            "shift": f"shifted by {by}",
            "scale": f"scaled by {by}",
            "nulls": "set to null",
            "frozen": "frozen" if by is None else f"frozen at {by}",
            "shuffle": "shuffled",
        }[self.kind]
        share = f" in {100 * self.share:g}% of rows" if self.share < 1 else ""
        return f"{listing(self.names, limit=3)} {what}{share}"


class FaultInjector:
    """Applies a fault to each batch of a replay.

    What happens to a row does not depend on how rows are batched, except under `shuffle`, which
    permutes values among the rows that share a batch and a window.
    """

    def __init__(self, fault: Fault, source: RowSource, reference: Reference) -> None:
        monitor = source.monitor
        self._schema = FeatureSchema.of(monitor.input)
        _check(fault, self._schema)
        self.fault = fault
        self.windows: set[int] = set()
        """The numbers of the windows in which the fault was under way."""
        self.began: int | None = None
        """When it began: an event time under time windows, or else a row's number."""
        self._window = monitor.window
        self._frozen: dict[int, EmbeddingColumn] = {}
        self._start = _Boundary.parse(fault.at, source)
        self._stop = None if fault.until is None else _Boundary.parse(fault.until, source)
        stop = self._stop
        if stop and stop.timed == self._start.timed and stop.value <= self._start.value:
            raise ConfigError("The fault ends before it begins. Put `until` after `at`.")
        profiles = reference.profile().features
        self._amounts = {
            monitor.input.features.index(name): _amount(fault, name, profiles[name])
            for name in fault.names
        }
        self._seen = 0
        self._random = np.random.default_rng(0)

    def __call__(self, batch: Batch) -> Batch:
        rows = np.arange(self._seen, self._seen + len(batch))
        _, windows = number(batch, self._window, self._seen)
        self._seen += len(batch)
        during = self._start.reached(batch, rows)
        if self._stop is not None:
            during &= ~self._stop.reached(batch, rows)
        if not during.any():
            return batch
        self._record_start(batch, rows, windows, during)
        if self.fault.share < 1:
            during &= self._uniforms(batch, rows) < self.fault.share
        affected = np.flatnonzero(during)
        donors = affected.copy()
        if self.fault.kind == "shuffle":
            for _, positions in group(windows[affected]):
                donors[positions] = self._random.permutation(affected[positions])
        return self._apply(batch, affected, donors)

    def _record_start(self, batch: Batch, rows: Ints, windows: Ints, during: Flags) -> None:
        self.windows.update(np.unique(windows[during]).tolist())
        every = self._window.every
        if every is None or batch.time is None:
            began = int(rows[during][0])
        elif self._start.timed:
            began = max(self._start.value, int(windows[during].min()) * every)
        else:
            began = int(batch.time[during].min())
        self.began = began if self.began is None else min(self.began, began)

    def _uniforms(self, batch: Batch, rows: Ints) -> Floats:
        """Hash each row to a uniform number in [0, 1), which batching cannot change."""
        order = batch.time if self._window.every else rows
        frame = to_frame(
            order,
            *batch.numeric,
            *batch.categorical,
            *(each.checksums() for each in batch.embeddings),
        )
        return (frame.hash_rows() / 2.0**64).to_numpy()

    def _apply(self, batch: Batch, affected: Ints, donors: Ints) -> Batch:
        numeric, categorical = batch.numeric.copy(), list(batch.categorical)
        embeddings = list(batch.embeddings)
        for feature, amount in self._amounts.items():
            kind, slot = self._schema.kinds[feature], self._schema.slot(feature)
            if kind == "embedding":
                embeddings[slot] = self._apply_to_vectors(
                    slot, embeddings[slot], amount, affected, donors
                )
            elif kind == "categorical":
                column = categorical[slot]
                codes = column.codes.astype(np.intp)
                codes[affected] = (
                    codes[donors] if self.fault.kind == "shuffle" else len(column.texts)
                )
                text = None if amount is None else str(amount)
                categorical[slot] = CategoricalColumn([*column.texts, text], codes)
            elif self.fault.kind == "shift":
                numeric[feature, affected] += amount
            elif self.fault.kind == "scale":
                numeric[feature, affected] *= amount
            elif self.fault.kind == "shuffle":
                numeric[feature, affected] = numeric[feature, donors]
            else:
                numeric[feature, affected] = amount
        return replace(
            batch, numeric=numeric, categorical=tuple(categorical), embeddings=tuple(embeddings)
        )

    def _apply_to_vectors(
        self,
        slot: int,
        column: EmbeddingColumn,
        amount: float | str | None,
        affected: Ints,
        donors: Ints,
    ) -> EmbeddingColumn:
        rows = np.arange(len(column))
        if self.fault.kind == "frozen" and len(affected):
            kept = self._frozen.setdefault(slot, column[affected[:1]])
            rows[affected], column = len(column), EmbeddingColumn.concat([column, kept])
        elif self.fault.kind == "shuffle":
            rows[affected] = donors
        column = column[rows]
        if self.fault.kind == "nulls":
            column.dimensions[affected], column.vectors[affected] = ABSENT, 0
        elif self.fault.kind == "scale" and amount:
            column.vectors[affected] *= np.float32(amount)
        elif self.fault.kind == "scale":
            column.dimensions[affected], column.vectors[affected] = ZERO, 0
        return column


@dataclass(frozen=True)
class _Boundary:
    """The start or the end of a fault."""

    timed: bool
    value: int
    """An event time if timed, or else a row's number."""

    @classmethod
    def parse(cls, moment: date | str, source: RowSource) -> "_Boundary":
        rows = source.monitor.window.rows
        counted = re.fullmatch(r"(row|window)[: ] ?(\d{1,12})", str(moment))
        if counted is None:
            return cls(True, parse_time(moment, _NOT_A_BOUNDARY))
        if rows is None and counted[1] == "window":
            raise ConfigError("Time windows have no numbers. Give the fault a time instead.")
        if rows is None and source.data is None:
            raise ConfigError("A topic's rows have no one order. Give the fault a time instead.")
        return cls(False, int(counted[2]) * (rows if rows and counted[1] == "window" else 1))

    def reached(self, batch: Batch, rows: Ints) -> Flags:
        if not self.timed:
            return rows >= self.value
        if batch.time is None:
            raise ConfigError(
                "These rows have no times. Place the fault by count: row:5000, or window:12."
            )
        return batch.time >= self.value


def _check(fault: Fault, schema: FeatureSchema) -> None:
    features = schema.names
    if fault.kind not in get_args(Kind):
        raise ConfigError(f"{fault.kind!r} is no fault. Choose from {', '.join(get_args(Kind))}.")
    if not fault.names:
        raise ConfigError("The fault needs a feature to strike.")
    for name in fault.names:
        if name not in features:
            raise ConfigError(f"The monitor has no feature {name!r}.{suggest(name, features)}")
        if name in schema.by_kind["embedding"] and (
            fault.kind == "shift" or (fault.kind == "frozen" and fault.by is not None)
        ):
            raise ConfigError(
                f"{name!r} is an embedding, which no one number can shift or replace. "
                "Try scale, nulls, shuffle, or frozen without a value."
            )
        if name in schema.by_kind["categorical"] and fault.kind in ("shift", "scale"):
            raise ConfigError(
                f"Cannot {fault.kind} {name!r}, which is categorical. Try nulls, frozen or shuffle."
            )
    if not 0 < fault.share <= 1:
        raise ConfigError(f"A share of {fault.share} is not above 0 and at most 1.")
    if fault.by is not None and fault.kind in ("nulls", "shuffle"):
        raise ConfigError(f"The fault {fault.kind} takes no `by`. For some rows only, use `share`.")


def _amount(fault: Fault, name: str, profile: Profile) -> float | str | None:
    """Return what the fault adds to a feature, multiplies it by, or sets it to."""
    if fault.kind in ("nulls", "shuffle"):
        return None
    if profile.edges is None and fault.kind == "frozen":
        # The first label is the commonest category. The largest share may instead be that of the
        # bin which pools the rare ones.
        return profile.labels[0] if fault.by is None else str(fault.by)
    default = _DEFAULTS.get(fault.kind, profile.mean)
    text, unit = str(default if fault.by is None else fault.by), 1.0
    if fault.kind == "shift" and text.endswith("sd"):
        if not profile.deviation:
            raise ConfigError(
                f"{name!r} never varies in the reference. Shift it by a plain number."
            )
        text, unit = text.removesuffix("sd"), profile.deviation
    try:
        amount = float(text) * unit
    except ValueError:
        amount = np.nan
    if not isfinite(amount) or abs(amount) > 1e30:
        hint = ", or deviations such as 0.5sd" if fault.kind == "shift" else ""
        raise ConfigError(f"{fault.by!r} is no amount for {name!r}. Write a number{hint}.")
    return amount
