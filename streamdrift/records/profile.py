"""The reference as people see it: what figures draw beside a window's results."""

from dataclasses import dataclass, field

from streamdrift.records.events import Window
from streamdrift.records.measures import Metrics, ReconstructionError


@dataclass(frozen=True)
class Target:
    """What effects are measured on: a class's share, or a regression's quantity."""

    name: str = "target rate"
    is_share: bool = True
    unit: str | None = None


@dataclass(frozen=True)
class Profile:
    """One feature, or the score, over a few bins. Missing values are left out."""

    labels: list[str]
    edges: list[float] | None
    """For a number, one more than the bins: the outer two are the reference's extremes."""
    shares: list[float]
    concept: list[float] | None
    """The mean expected target in each bin, where that is known."""
    mean: float | None = None
    deviation: float | None = None
    missing_rate: float = 0.0


@dataclass(frozen=True)
class ReferenceProfile:
    features: dict[str, Profile]
    score: Profile | None
    target_rate: float | None
    """The reference's mean expected target, where that is known."""
    history: list[tuple[Window, ReconstructionError]]
    """The reference's own windows, in order."""
    performance: Metrics | None = None
    """As estimated on the reference, where that can be done."""
    target: Target = Target()
    segments: dict[str, list[list[float]]] = field(default_factory=dict)
    """Each feature's `shares` in each segment that is judged against rows of its own."""
