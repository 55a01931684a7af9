"""Why records were not used, counted by kind."""

import re
from collections import Counter
from collections.abc import Iterable

_MAX_KINDS = 100

# What differs between reasons of one kind: line numbers, times and quoted values.
_PARTICULARS = re.compile(r"""\d+|'[^']*'|"[^"]*\"""")


class Reasons:
    def __init__(self, reasons: Iterable[str] = ()) -> None:
        self.counts: Counter[str] = Counter()
        """The first reason of each kind, and how many there were like it."""
        self._examples: dict[str, str] = {}
        self.add(reasons)

    def add(self, reasons: Iterable[str]) -> None:
        for reason in reasons:
            kind = _PARTICULARS.sub("", reason)
            if kind in self._examples or len(self._examples) < _MAX_KINDS:
                self.counts[self._examples.setdefault(kind, reason)] += 1
