"""What a worker stores of the join: a log of *steps*, from which the next worker rebuilds it.

A step holds the predictions and labels that were read since the step before, and all other state
in full. So the join needs nothing of the input topic that it has once read.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import numpy as np

from streamdrift.alerts.silencer import Silencer
from streamdrift.labels.health import HealthState
from streamdrift.labels.incidents import IncidentsState
from streamdrift.labels.rows import PredictionRows
from streamdrift.labels.store import LabelRows
from streamdrift.records.batch import Ints
from streamdrift.records.events import Alert
from streamdrift.records.packing import pack
from streamdrift.records.stored import Stored, from_builtins, reading, to_builtins
from streamdrift.records.unpacking import unpack_checked
from streamdrift.windows.watermark import BEFORE_ALL


class Position(Stored):
    """How far a topic has been read."""

    topic_id: str = ""
    offsets: dict[int, int] = {}


class JoinState(Stored):
    identity: str
    """A hash of the settings that decide what the stored rows mean."""
    fingerprint: str
    """That of the monitor's results, which changes with the reference and the window."""
    reference: str
    input: Position = msgspec.field(default_factory=Position)
    labels: Position = msgspec.field(default_factory=Position)
    rows: int = 0
    """The input's rows so far, which numbers the next one."""
    used: int = 0
    rejected: int = 0
    """These two count labels."""
    clock: int = 0
    expired_at: int | None = None
    cutoff: int = BEFORE_ALL
    halvings: int = 0
    reported: bool = False
    """Every window's performance has been published as the rows up to here give it."""
    incidents: IncidentsState = msgspec.field(default_factory=IncidentsState)
    health: HealthState = msgspec.field(default_factory=HealthState)
    alerts: list[Alert] = []
    """Those that are published once this step is stored. A crash then cannot leave one unknown."""
    silencer: Silencer = msgspec.field(default_factory=Silencer)

    @property
    def firing(self) -> list[Alert]:
        alerts = self.incidents.firing, *(each.firing for each in self.health.incidents.values())
        return list(filter(None, alerts))


@dataclass
class StepRows:
    predictions: list[PredictionRows] = field(default_factory=list)
    tallies: list[Ints] = field(default_factory=list)
    """Each has two rows: a place in a window, and how many rows it stands for."""
    labels: list[LabelRows] = field(default_factory=list)

    @property
    def nbytes(self) -> int:
        parts = [*self.predictions, self.tallies, *self.labels]
        return sum(column.nbytes for part in parts for column in part)

    def to_arrays(self) -> dict[str, Any]:
        arrays: dict[str, Any] = {"tallies": np.hstack(self.tallies)} if self.tallies else {}
        if self.predictions:
            arrays |= _numbered("prediction", PredictionRows.concat(self.predictions))
        if self.labels:
            arrays |= _numbered("label", LabelRows.concat(self.labels))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        predictions, labels = (
            [array for name, array in arrays.items() if name.startswith(prefix)]
            for prefix in ("prediction", "label")
        )
        return cls(
            [PredictionRows(*predictions)] if predictions else [],
            [arrays["tallies"]] if "tallies" in arrays else [],
            [LabelRows(*labels)] if labels else [],
        )


def write_step(state: JoinState, rows: StepRows) -> bytes:
    return pack(to_builtins(state), rows.to_arrays())


@reading("A step of the join of late labels")
def read_step(data: bytes) -> tuple[JoinState, StepRows]:
    header, arrays = unpack_checked(data)
    return from_builtins(JoinState, header), StepRows.from_arrays(arrays)


def _numbered(prefix: str, columns: tuple[Any, ...]) -> dict[str, Any]:
    """Columns are stored by position, so that renaming one breaks nothing."""
    return {f"{prefix}{at}": column for at, column in enumerate(columns)}
