"""Detectors: each measures some statistics of a window, tests them, and explains a failure.

docs/guides/contributing.md shows how to add one.
"""

from pkgutil import resolve_name

from streamdrift.detectors.base import Detector

# In the order in which they explain: a detector sees the findings of those before it.
_NAMES = (
    "location:Location",
    "spread:Spread",
    "shares:Shares",
    "embedding_mean:EmbeddingMean",
    "missing:Missing",
    "correlation:Correlation",
    "sampled_correlations:SampledCorrelations",
    "nonlinear:Nonlinear",
    "linear:Linear",
    "reconstruction:Reconstruction",
    "noise:Noise",
    "outputs:Outputs",
    "three_sigma:DistanceBand",
    "three_sigma:ErrorBand",
)

DETECTORS: dict[str, type[Detector]] = {
    each.name: each for each in (resolve_name(f"{__name__}.{name}") for name in _NAMES)
}
