"""Users' own limits on the measures of a result, which hold beside the default tests."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from streamdrift.config.detection import Limit
from streamdrift.config.input import Input
from streamdrift.config.monitor import Monitor
from streamdrift.errors import ConfigError, suggest
from streamdrift.metrics import FEATURE_METRICS, PERFORMANCE_METRICS
from streamdrift.records.measures import SHIFT_MEASURES, Assessment, Finding
from streamdrift.schema import FeatureSchema

_OF_FEATURES = {metric.name: metric.applies_to for metric in FEATURE_METRICS}
_NEED_A_SCORE = {f"realized_{metric.name}" for metric in PERFORMANCE_METRICS if metric.needs_score}

# The measures of a whole window, and where an assessment keeps each.
_OF_WINDOWS = {
    "reconstruction_error": ("reconstruction_error", "value"),
    "mean_score": ("score", "mean"),
    **{name: ("shift", name) for name in SHIFT_MEASURES},
    **{
        f"{source}_{metric.name}": ("performance", source, metric.name)
        for source in ("estimated", "realized")
        for metric in PERFORMANCE_METRICS
    },
}
METRICS = (*_OF_FEATURES, *_OF_WINDOWS)

MAX_FINDINGS = 5  # For one limit. Every feature that breaks it still has its own `alert`.


@dataclass(frozen=True)
class _Check:
    limit: Limit
    feature: str | None

    def finding(self, assessment: Assessment) -> Finding | None:
        limit, feature = self.limit, self.feature
        value: Any = assessment
        if feature is None:
            for name in _OF_WINDOWS[limit.metric]:
                value = getattr(value, name, None)
        else:
            value = getattr(assessment.features[feature], limit.metric)
        if value is None:
            return None
        if limit.above is not None and value > limit.above:
            bound = f"above the limit of {limit.above:g}"
        elif limit.below is not None and value < limit.below:
            bound = f"below the limit of {limit.below:g}"
        elif limit.beyond is not None and abs(value) > limit.beyond:
            bound = f"beyond the limit of ±{limit.beyond:g}"
        else:
            return None
        subject = limit.metric if feature is None else f"{limit.metric} of {feature}"
        named = [] if feature is None else [feature]
        return Finding("limit", named, f"{subject} is {value:.4g}, {bound}")


class Limits:
    """A monitor's limits. One that could never apply is refused when this is made."""

    def __init__(self, monitor: Monitor) -> None:
        self._checks = [list(_checks(limit, monitor.input)) for limit in monitor.thresholds.limits]

    def apply(self, assessment: Assessment) -> Assessment:
        """Add a finding for each broken limit. Any of them makes the window's status drift."""
        if assessment.status == "insufficient_data":
            return assessment
        broken = [
            [finding for check in checks if (finding := check.finding(assessment))]
            for checks in self._checks
        ]
        if not any(broken):
            return assessment
        named = {name for each in broken for finding in each for name in finding.features}
        features = {
            name: replace(feature, alert=True) if name in named else feature
            for name, feature in assessment.features.items()
        }
        findings = assessment.findings + [one for each in broken for one in each[:MAX_FINDINGS]]
        return replace(assessment, status="drift", features=features, findings=findings)


def _checks(limit: Limit, source: Input) -> Iterator[_Check]:
    """Yield a limit's checks: one, or one for each feature that has the metric if none is named."""
    metric, feature = limit.metric, limit.feature
    if metric not in METRICS:
        hint = suggest(metric.lower(), METRICS) or f" The metrics are {', '.join(METRICS)}."
        raise _refusal(f"there is no metric {metric!r}.{hint}")
    if metric in _OF_WINDOWS:
        if feature is not None:
            raise _refusal(f"{metric} describes the whole window. Remove `feature: {feature}`.")
        if lacking := _lacking(metric, source):
            raise _refusal(f"{metric} needs {lacking}. Name it under `input`, or remove the limit.")
        yield _Check(limit, None)
        return

    kinds, schema = _OF_FEATURES[metric], FeatureSchema.of(source)
    candidates = [name for kind in schema.by_kind if kind in kinds for name in schema.by_kind[kind]]
    if feature is not None and feature not in source.features:
        hint = suggest(feature, source.features) or " List it under `input`."
        raise _refusal(f"the monitor has no feature {feature!r}.{hint}")
    if not candidates or (feature is not None and feature not in candidates):
        which = "the monitor has none" if feature is None else f"{feature!r} is not one"
        raise _refusal(
            f"{metric} is measured on {' and '.join(kinds)} features, and {which}. Try psi."
        )
    for name in candidates if feature is None else [feature]:
        yield _Check(limit, name)


def _lacking(metric: str, source: Input) -> str | None:
    """Return the field that a window's metric needs and the monitor does not name, if any."""
    if metric == "target_margin" and not source.label:
        return "a label"
    if metric.endswith(("_effect", "_target")) and not (source.score or source.label):
        return "a score or a label"
    if metric.startswith("realized_") and not source.label:
        return "a label"
    needs_score = metric.startswith("estimated_") or metric in (*_NEED_A_SCORE, "mean_score")
    if needs_score and not source.score:
        return "a score"
    if metric.startswith("realized_") and not (source.score or source.prediction):
        return "a prediction or a score"
    return None


def _refusal(problem: str) -> ConfigError:
    return ConfigError(f"thresholds.limits: {problem}")
