"""Why records were not used, counted by kind."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

_MAX_KINDS = 100
_OTHER_KINDS = "other reasons"

# These bound what travels with each window, and what an alert says.
_MAX_COUNTED_KINDS = 10
_MAX_KIND_LENGTH = 120
_LEADING_KINDS = 3

# What differs between reasons of one kind: line numbers, times and quoted values.
_PARTICULARS = re.compile(r"""(?<!UTF-)\d+|(?<!\w)'[^']*'|"[^"]*\"""")


class Reasons:
    def __init__(self, reasons: Iterable[str] = ()) -> None:
        self.counts: Counter[str] = Counter()
        """The first reason of each kind, and how many there were like it."""
        self._examples: dict[str, str] = {}
        self.add(reasons)

    def add(self, reasons: Iterable[str]) -> None:
        for reason in reasons:
            kind = kind_of(reason)
            if kind in self._examples or len(self._examples) < _MAX_KINDS:
                self.counts[self._examples.setdefault(kind, reason)] += 1


def count_kinds(counts: dict[str, int], reasons: Mapping[str, int]) -> None:
    """Add reasons to `counts` without their particulars, which may be values from the data."""
    for reason, count in reasons.items():
        kind = kind_of(reason)[:_MAX_KIND_LENGTH]
        if kind not in counts and len(counts) >= _MAX_COUNTED_KINDS:
            kind = _OTHER_KINDS
        counts[kind] = counts.get(kind, 0) + count


def count_first(counts: dict[str, int], reasons: Mapping[str, int]) -> None:
    """Add reasons to `counts` as they are, and keep the first few in an order of their own.

    Which are kept, and their counts, then do not depend on the order in which they came. Those
    that quote no value come first, so that a flood of distinct values cannot crowd them out.
    """
    if not reasons:
        return
    total = Counter(counts) + Counter(reasons)
    kept = sorted(total, key=lambda reason: ("'" in reason, reason))[:_MAX_COUNTED_KINDS]
    counts.clear()
    counts.update({reason: total[reason] for reason in kept})


def leading(counts: Mapping[str, int]) -> str:
    """Return the commonest kinds of reason with their counts, as part of a sentence."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_LEADING_KINDS]
    return "; ".join(f"{kind} ({count:,})" for kind, count in ranked)


def kind_of(reason: str) -> str:
    return _PARTICULARS.sub("…", reason)
