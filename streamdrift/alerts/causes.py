"""What a finding is about, and whether a cause that is already known accounts for it.

One fault fails different tests from window to window. So a finding counts as new only if it says
something more specific than the known causes do. From the most specific to the least:

    a fault of one kind    such as `missing`        accounted for by that kind in that feature
    a distribution         such as `location`       by any cause in that feature's own values
    a relation             such as `correlation`    by any cause in one of its features
    the rows as a whole    such as `noise`          by any cause
"""

from collections.abc import Iterable

from streamdrift.records.measures import Finding
from streamdrift.records.stored import Stored

DISTRIBUTION, JOINT, WHOLE = "distribution", "joint", "whole"

_FAMILIES = {
    **dict.fromkeys(("location", "spread", "share", "region"), DISTRIBUTION),
    **dict.fromkeys(("correlation", "nonlinear", "linear"), JOINT),
    **dict.fromkeys(("noise", "reconstruction"), WHOLE),
}


class Cause(Stored, frozen=True):  # type: ignore[misc]
    family: str
    """One of the three above, or else the kind of fault."""
    feature: str | None = None
    segment: str | None = None

    def accounts_for(self, other: "Cause") -> bool:
        if other.family == WHOLE:
            return True
        if self.feature != other.feature or self.segment not in (None, other.segment):
            return False
        if other.family == DISTRIBUTION:
            return self.family != JOINT
        return other.family in (JOINT, self.family)


def causes_of(finding: Finding) -> list[Cause]:
    family = _FAMILIES.get(finding.kind, finding.kind)
    features: Iterable[str | None] = finding.features if family != WHOLE else ()
    return [Cause(family, feature, finding.segment) for feature in features or [None]]


def is_vague(finding: Finding) -> bool:
    return _FAMILIES.get(finding.kind) == WHOLE


def features_of(causes: Iterable[Cause]) -> list[str]:
    """Name the features at fault. A relation's are named only if there is no other cause."""
    named = [cause for cause in causes if cause.feature]
    own = [cause for cause in named if cause.family != JOINT] or named
    return list(dict.fromkeys(cause.feature or "" for cause in own))
