"""What one monitor may take of a process that runs several."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Allowance:
    monitors: int = 1

    def size(self, alone: int, *, least: int) -> int:
        """Return the size of a buffer. The monitors divide what one `alone` would have."""
        return min(alone, max(least, alone // self.monitors))

    def pause(self, alone: float, *, each: float, most: float) -> float:
        """Return the seconds between two of an idle monitor's chores.

        The pause grows by `each` for every monitor, so that together they do the chore at a fixed
        rate, however many they are.
        """
        return min(most, max(alone, each * self.monitors))
