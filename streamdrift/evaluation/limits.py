"""Users' own limits on the measures of a result, which hold beside the default tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from streamdrift.config.detection import Limit
from streamdrift.config.input import Input
from streamdrift.config.monitor import Monitor
from streamdrift.decoding.outputs import class_key
from streamdrift.errors import ConfigError, suggest
from streamdrift.metrics import FEATURE_METRICS, PERFORMANCE_METRICS
from streamdrift.records.measures import SHIFT_MEASURES, Assessment, ClassShares, Finding
from streamdrift.schema import FeatureSchema
from streamdrift.wording import listing

_OF_FEATURES = {metric.name: metric.applies_to for metric in FEATURE_METRICS}
_NEED_A_SCORE = {f"realized_{metric.name}" for metric in PERFORMANCE_METRICS if metric.needs_score}

# The measures of a whole window, and where an assessment keeps each.
_OF_WINDOWS = {
    "reconstruction_error": ("reconstruction_error", "value"),
    "mean_score": ("score", "mean"),
    "mean_prediction": ("prediction", "mean"),
    **{name: ("shift", name) for name in SHIFT_MEASURES},
    **{
        f"{source}_{metric.name}": ("performance", source, metric.name)
        for source in ("estimated", "realized")
        for metric in PERFORMANCE_METRICS
    },
}
_OF_CLASSES = {f"{share.name}_share": share.name for share in fields(ClassShares)}
METRICS = (*_OF_FEATURES, *_OF_WINDOWS, *_OF_CLASSES)

# The tasks that have a measure, unless all do.
_TASKS = {
    "mean_score": ("binary", "multiclass"),
    "mean_prediction": ("binary", "regression"),
    **dict.fromkeys(_OF_CLASSES, ("multiclass",)),
    **{
        f"{source}_{metric.name}": metric.applies_to
        for source in ("estimated", "realized")
        for metric in PERFORMANCE_METRICS
    },
}

MAX_FINDINGS = 5  # For one limit. Every feature that breaks it still has its own `alert`.


@dataclass(frozen=True)
class _Check:
    limit: Limit
    feature: str | None
    class_name: str | None = None

    def finding(self, assessment: Assessment) -> Finding | None:
        limit, feature = self.limit, self.feature
        value: Any = assessment
        if self.class_name is not None:
            value = getattr(assessment.classes[self.class_name], _OF_CLASSES[limit.metric])
        elif feature is None:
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
        subject = " of ".join(filter(None, [limit.metric, feature, self.class_name]))
        named = [] if feature is None else [feature]
        return Finding("limit", named, f"{subject} is {value:.4g}, {bound}")


class Limits:
    """A monitor's limits. One that could never apply is refused when this is made."""

    def __init__(self, monitor: Monitor, classes: Sequence[str] = ()) -> None:
        limits, source = monitor.thresholds.limits, monitor.input
        if monitor.labels is not None:  # Late labels serve a limit as a label inside rows does.
            source = source.model_copy(update={"label": monitor.labels.field(source)})
        self._checks = [list(_checks(limit, source, classes)) for limit in limits]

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


def _checks(limit: Limit, source: Input, classes: Sequence[str]) -> Iterator[_Check]:
    """Yield a limit's checks: one, or one for each feature that has the metric if none is named."""
    metric, feature = limit.metric, limit.feature
    if metric not in METRICS:
        hint = suggest(metric.lower(), METRICS) or f" The metrics are {', '.join(METRICS)}."
        raise _refusal(f"there is no metric {metric!r}.{hint}")
    if source.task not in _TASKS.get(metric, [source.task]):
        known = [each for each, tasks in _TASKS.items() if source.task in tasks]
        raise _refusal(f"a {source.task} model has no {metric}. It has {', '.join(known)}.")
    if limit.class_name is not None and metric not in _OF_CLASSES:
        raise _refusal(f"{metric} is not measured for each class. Remove `class_name`.")
    if metric not in _OF_FEATURES:
        if feature is not None:
            raise _refusal(f"{metric} describes the whole window. Remove `feature: {feature}`.")
        if lacking := _lacking(metric, source):
            raise _refusal(f"{metric} needs {lacking}. Name it under `input`, or remove the limit.")
        if metric in _OF_CLASSES:
            yield from (_Check(limit, None, name) for name in _named_classes(limit, classes))
        else:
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


def _named_classes(limit: Limit, classes: Sequence[str]) -> Sequence[str]:
    if limit.class_name is None:
        return classes
    if named := [name for name in classes if class_key(name) == class_key(limit.class_name)]:
        return named
    hint = suggest(limit.class_name, classes) or f" The classes are {listing(classes)}."
    raise _refusal(f"the model has no class {limit.class_name!r}.{hint}")


def _lacking(metric: str, source: Input) -> str | None:
    """Return the field that a window's metric needs and the monitor does not name, if any."""
    if metric == "target_margin" and not source.label:
        return "a label"
    # A regression's estimates rest on its prediction, as a classifier's do on its score.
    output = "prediction" if source.task == "regression" else "score"
    if metric.endswith(("_effect", "_target")) and not (getattr(source, output) or source.label):
        return f"a {output} or a label"
    if metric.startswith("realized_") and not source.label:
        return "a label"
    if metric == "mean_prediction" and not source.prediction:
        return "a prediction"
    of_output = metric in (*_NEED_A_SCORE, "mean_score", "expected_share")
    if (of_output or metric.startswith("estimated_")) and not getattr(source, output):
        return f"a {output}"
    if metric.startswith("estimated_") and output == "prediction" and not source.label:
        return "a label in the reference"
    decided = metric.startswith(("realized_", "predicted_")) and metric != "realized_share"
    if decided and not (source.score or source.prediction):
        return "a prediction" if output == "prediction" else "a prediction or a score"
    return None


def _refusal(problem: str) -> ConfigError:
    return ConfigError(f"thresholds.limits: {problem}")
