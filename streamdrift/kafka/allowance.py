"""What one monitor may take of a process that runs several."""

from dataclasses import dataclass

# The rows that wait for labels need the memory more. A batch is then still 6,000 records.
_JOINING_DIVISOR = 4


@dataclass(frozen=True)
class Allowance:
    monitors: int = 1
    joining: bool = False
    """The monitor joins late labels."""

    def size(self, alone: int, *, least: int) -> int:
        """Return the size of a buffer. The monitors divide what one `alone` would have."""
        shares = self.monitors * (_JOINING_DIVISOR if self.joining else 1)
        return min(alone, max(least, alone // shares))

    def pause(self, alone: float, *, each: float, most: float) -> float:
        """Return the seconds between two of an idle monitor's chores.

        The pause grows by `each` for every monitor, so that together they do the chore at a fixed
        rate, however many they are.
        """
        return min(most, max(alone, each * self.monitors))
