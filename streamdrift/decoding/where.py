"""Applies `input.where`: rows whose fields have other values are skipped."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from streamdrift.decoding.batches import RawBatch
from streamdrift.decoding.categories import read_categories
from streamdrift.decoding.columns import Column, take
from streamdrift.decoding.paths import ABSENT, look_up
from streamdrift.records.batch import Flags


class RowFilter:
    """Compares values as categories, so that 2, 2.0 and "2" are equal in events and in tables."""

    def __init__(self, where: Mapping[str, Sequence[str]]) -> None:
        self._allowed = {
            path: set(read_categories(list(values))[0]) for path, values in where.items()
        }

    def __bool__(self) -> bool:
        return bool(self._allowed)

    def matches(self, columns: Mapping[str, Column]) -> Flags:
        """Tell which rows have one of the allowed values in every field."""
        flags: Flags = np.all([self._allows(path, columns[path]) for path in self._allowed], axis=0)
        return flags

    def admits(self, event: Any) -> bool:
        """Tell whether the fields around an event's rows already let all of them in."""
        return all(self._allows(path, [look_up(event, path)]) for path in self._allowed)

    def excludes(self, event: Any) -> bool:
        """Tell whether the fields around an event's rows already rule all of them out."""
        values = {path: look_up(event, path) for path in self._allowed}
        return any(
            value is not ABSENT and not isinstance(value, list) and not self._allows(path, [value])
            for path, value in values.items()
        )

    def select(self, raw: RawBatch) -> RawBatch:
        """Keep the rows that match. Each other row counts as skipped, under its record."""
        if not self or (matches := self.matches(raw.columns)).all():
            return raw
        kept = np.flatnonzero(matches)
        rows = kept.tolist()
        columns: dict[str, Column] = {
            path: column[kept] if isinstance(column, pl.Series) else list(take(column, rows))
            for path, column in raw.columns.items()
        }
        skipped = sorted(raw.skipped + raw.origin[~matches].tolist())
        return replace(raw, columns=columns, origin=raw.origin[kept], skipped=skipped)

    def _allows(self, path: str, column: Column) -> Flags:
        found = read_categories(column)[0]
        allowed: Flags = np.array([text in self._allowed[path] for text in found.texts], bool)
        return allowed.take(found.codes)
