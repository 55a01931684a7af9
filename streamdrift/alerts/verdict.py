"""What alerts need of one window's result."""

from typing import Any

from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Monitor
from streamdrift.records.events import Window
from streamdrift.records.measures import Finding, Severity, Shift, Status
from streamdrift.records.reasons import leading
from streamdrift.records.stored import Stored

# Fewer bad records than this are no share worth a page, however small the window.
MIN_BAD_RECORDS = 10


class WindowVerdict(Stored):
    index: int
    window: Window
    status: Status
    strength: float | None
    severity: Severity
    findings: list[Finding]
    shift: Shift
    trend: list[Any]
    invalid: int
    rejected: int
    reasons: dict[str, int] = {}
    blind_spots: list[str] = []
    strengths: list[float] = []
    """Each feature's own."""
    doubt: float = 0.0
    """Rows that are yet to come may undo a finding below this strength, so it opens no incident."""
    earlier_windows: int = 0
    earlier_rows: int = 0
    """How many windows before this one its stretch begins, and the rows that those add."""
    coverage: float = 1.0
    duplicates: int = 0
    """The rows of its stretch that repeat another."""

    @property
    def thin(self) -> bool:
        """Has it too few rows of its own for a verdict? They may be a few with stray times."""
        return self.window.rows < MIN_ROWS

    @property
    def duplicate_rate(self) -> float:
        return self.duplicates / max(self.window.rows + self.earlier_rows, 1)

    @property
    def bad(self) -> int:
        return self.invalid + self.rejected

    @property
    def records(self) -> int:
        return self.window.rows + self.rejected

    @property
    def blind(self) -> dict[str, str]:
        """What the monitor could not see in this window: a sentence for each cause."""
        causes = {"outputs": self.describe_blind_spots()} if self.blind_spots else {}
        if self.rejected >= max(self.window.rows, MIN_BAD_RECORDS):
            causes["rejected"] = self.describe_bad_records()
        if self.duplicates and self.status == "insufficient_data" and not self.thin:
            causes["duplicates"] = self.describe_duplicates()
        return causes

    def describe_duplicates(self) -> str:
        return (
            f"{self.duplicate_rate:.0%} of {self.window.rows + self.earlier_rows:,} rows were "
            "duplicates: exact repeats of other rows, as a producer's retries are."
        )

    def describe_blind_spots(self) -> str:
        return f"The model is not watched: {'; '.join(self.blind_spots)}."

    def describe_bad_records(self) -> str:
        counts = {"rejected": self.rejected, "with an invalid value": self.invalid}
        causes = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        sentence = f"{self.bad / self.records:.0%} of {self.records:,} records were bad: {causes}."
        return f"{sentence} Leading reasons: {leading(self.reasons)}." if self.reasons else sentence


def max_verdicts(monitor: Monitor) -> int:
    """Return how many windows may wait to be counted: two days of minutes, in at most 40 MB."""
    return min(max(200_000 // len(monitor.input.features), 300), 3_000)
