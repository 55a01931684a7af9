"""The records behind an incident, as `streamdrift rows` finds them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from streamdrift.api.monitors import load
from streamdrift.examples.incidents import find_rows
from streamdrift.records.events import Alert
from streamdrift.report.outputs import check_outputs
from streamdrift.report.table_files import write_table

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, eq=False)
class IncidentRows:
    alert: Alert
    """The incident's latest firing alert, from whose window the rows come."""
    notes: list[str]
    """How many rows were read, and whether any were out of reach."""
    _table: pl.DataFrame
    _inputs: list[Path] = field(repr=False)

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return f"<IncidentRows: {len(self):,} rows of incident {self.alert.incident}>"

    def to_polars(self) -> pl.DataFrame:
        """Return a row for each example, the most telling first."""
        return self._table

    def to_pandas(self) -> "pandas.DataFrame":
        return self._table.to_pandas()

    def export(self, path: str | Path) -> None:
        """Write the table to a `.csv` or `.parquet` file."""
        check_outputs(None, [Path(path)], self._inputs)
        write_table(self._table, Path(path))


def rows(monitor_file: str | Path, incident: str, *, limit: int = 20) -> IncidentRows:
    """Read back the records that best show an incident, given its id or the start of it."""
    monitor = load(monitor_file)
    alert, table, notes = find_rows(monitor.settings, monitor.reference, incident, limit)
    return IncidentRows(alert, notes, table, [*monitor.files, monitor.settings.reference_path])
