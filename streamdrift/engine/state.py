"""All that a summarizer and an evaluator remember, apart from rows and partials."""

from msgspec import field

from streamdrift.alerts.reconciler import ReconcilerState
from streamdrift.alerts.verdict import WindowVerdict
from streamdrift.alerts.watchdog import WatchdogState
from streamdrift.engine.controls import ControlState
from streamdrift.engine.messages import Cutoff, PartitionNumber, PartitionProgress
from streamdrift.records.events import Accounting, Alert
from streamdrift.records.measures import Status
from streamdrift.records.stored import Stored
from streamdrift.windows.watermark import AFTER_ALL, BEFORE_ALL, Watermark

# A window that gains less than this share of its rows has not really grown.
_GROWTH = 0.01


class Start(Stored):
    """What a partition inherits from a `Handover`."""

    reached: int = 0
    """Records before this offset have been accounted for."""
    since: int = BEFORE_ALL
    """The rows of those records have results, in windows that end by this time."""
    rows: int = 0
    """Under row-count windows, how many rows came before."""


class OpenWindow(Stored):
    """Where and when a window's unsent rows came. The fields are those of a `Partial`."""

    first_offset: int
    offset: int
    written: int | None = None
    read: int | None = None


class SummarizerState(Stored):
    partition: PartitionNumber
    offset: int
    start: Start
    cutoff: int
    accounting: Accounting = field(default_factory=Accounting)
    watermark: Watermark = field(default_factory=Watermark)
    open: dict[int, OpenWindow] = {}
    sent_below: int = BEFORE_ALL
    """Rows for the windows below this one are stragglers."""
    rejected: dict[int, dict[str, int]] = {}
    """Reasons and their counts, by the window that they count towards, until it is sent."""
    unassigned: dict[str, int] = {}
    """Reasons and their counts for the records rejected since the last used row."""
    stranded: int = 0
    """Rejected records that count towards no window, because no used row followed them."""
    stranded_reasons: dict[str, int] = {}
    """Why the latest run of those records was rejected."""
    future: int = 0
    """Used rows whose time lay over a day in the future."""


class WindowState(Stored):
    """A window that can still be revised."""

    live: bool = False
    """Its first row was read before its end plus `grace`, so it is no backlog or backfill."""
    rows: int = 0
    """In all its partials. Overlaps count twice, until its next result."""
    added: int = 0
    """The clock of its latest partial."""
    grew: int = 0
    """The clock when it last grew."""
    grew_to: int = 0
    changed: bool = False
    """It has partials that no result covers."""
    results: int = 0
    published: int = 0
    """The rows in its latest result."""
    published_at: int = 0
    final: bool = False
    status: Status | None = None
    strength: float = 0.0
    """These two are as alerts last heard them."""
    first_rows: int = 0
    """The rows that it had when alerts first heard of it."""
    since: int = AFTER_ALL
    """The earliest window whose rows could change its result."""
    stale: bool = False
    """Such a window has gained rows since this one was assessed."""
    reassessments: int = 0
    """How often it has been assessed again for that reason alone."""
    revision: int = -1
    digest: int = 0
    """These two are its latest result's. The digest is a checksum of all that it says."""
    causes: dict[str, float] = {}
    """The features of each finding and its strength, as alerts last heard them."""

    @property
    def outgrown(self) -> bool:
        """Has it grown since its latest result?"""
        return self.rows > (1 + _GROWTH) * self.published

    @property
    def grew_after_counting(self) -> bool:
        return self.published > (1 + _GROWTH) * self.first_rows

    def add(self, rows: int, clock: int) -> None:
        self.rows, self.added = self.rows + rows, clock
        if self.rows > (1 + _GROWTH) * self.grew_to:
            self.grew, self.grew_to = clock, self.rows


class Reversal(Stored):
    """Late rows changed a window's status. Windows like it then wait for theirs."""

    status: Status
    strength: float
    """These two are the window's before those rows came."""
    delay: int
    """How long after its end they had come, in event time."""
    growth: float
    """By what share of its first rows it had grown."""
    until: int
    """The clock at which this is forgotten."""


class CompletenessState(Stored):
    waiting: dict[int, WindowVerdict] = {}
    """The latest results of windows that may still be filling."""
    reversals: list[Reversal] = []


class EvaluatorState(Stored):
    every: int | None
    partitions: int = 0
    progress: dict[int, PartitionProgress] = {}
    windows: dict[int, WindowState] = {}
    cutoff: Cutoff = field(default_factory=Cutoff)
    sealed: int = BEFORE_ALL
    """No window below this one can change."""
    expired: int = 0
    """Rows in no result, because retention had deleted the other partials of their window."""
    completeness: CompletenessState = field(default_factory=CompletenessState)
    reconciler: ReconcilerState = field(default_factory=ReconcilerState)
    watchdog: WatchdogState = field(default_factory=WatchdogState)
    controls: ControlState = field(default_factory=ControlState)

    @property
    def incidents(self) -> list[Alert]:
        return [*self.reconciler.firing.values(), *self.watchdog.firing.values()]

    @property
    def firing(self) -> list[Alert]:
        """The open incidents that subscribers have heard of."""
        return [each for each in self.incidents if not self.controls.silencer.hides(each)]
