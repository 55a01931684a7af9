"""How much a drifting window matters: by its effects where they are known, else by its size."""

from dataclasses import replace
from math import inf

from streamdrift.records.measures import (
    SEVERITIES,
    Assessment,
    Finding,
    Performance,
    Severity,
    Shift,
)
from streamdrift.tasks.base import Outcome, Task

# The values at which each measure becomes a warning, and critical.
TARGET_CHANGE = (0.05, 0.25)  # On the scale of `Task.relative_effect`.
PERFORMANCE_DROP = (0.01, 0.05)  # On the scale of `Task.performance_drops`.
MAGNITUDE = (0.1, 0.3)
# After a shift this large the effects are extrapolated, so small ones do not make it harmless.
MAGNITUDE_DESPITE_EFFECTS = (0.3, 0.8)
# The strength from which a fault is at least a warning. Weather seldom makes steps this strong.
BROKEN = {"frozen": 1, "zeros": 1, "precision": 1, "relation": 1.5, "step": 3}


def grade(
    assessment: Assessment, task: Task, usual: Outcome, usual_magnitude: float = 0.0
) -> Severity:
    """Grade a window against the reference's performance, target and own windows' shifts."""
    if assessment.status != "drift":
        return "info"
    shift = assessment.shift
    # The reference's own windows differ from its whole too. Only the shift beyond that counts.
    magnitude = ((shift.magnitude or 0) - usual_magnitude) / max(1 - usual_magnitude, 1e-6)
    graded = [
        (drop, PERFORMANCE_DROP) for drop in _drops(task, usual.performance, assessment.performance)
    ]
    if shift.directional_effect is None or usual.target is None:
        graded.append((magnitude, MAGNITUDE))
    else:
        graded.append((task.relative_effect(shift.directional_effect, usual.target), TARGET_CHANGE))
        graded.append((magnitude, MAGNITUDE if shift.extrapolated else MAGNITUDE_DESPITE_EFFECTS))
    graded.append((_class_change(usual, assessment), TARGET_CHANGE))
    level = max(sum(value >= step for step in steps) for value, steps in graded)
    # A user who set a limit has said that it matters, and a model's own output always does.
    matters = any(each.kind in ("limit", "score", "prediction") for each in assessment.findings)
    # So does a broken pipeline, whose values may lie well within the reference's.
    matters |= any(_is_broken(each, shift) for each in assessment.findings)
    own = (SEVERITIES.index(each.severity) for each in assessment.findings if each.severity)
    return SEVERITIES[max(level, matters, *own)]


def grade_findings(
    assessment: Assessment, task: Task, usual: Outcome, usual_magnitude: float = 0.0
) -> list[Finding]:
    """Grade each finding by its own features, and never above the graded `assessment`.

    A finding about no single feature's values takes the window's severity, unless it has its own.
    """

    def own(finding: Finding) -> Severity:
        feature = assessment.features.get(finding.features[0]) if finding.features else None
        if feature is None or feature.total_variation is None or len(finding.features) > 1:
            return finding.severity or assessment.severity
        missing = feature.missing_rate if finding.kind == "missing" else None
        magnitude = max(feature.total_variation, missing or 0)
        effect, doubtful = feature.directional_effect, assessment.shift.extrapolated
        shift = Shift(magnitude, directional_effect=effect, extrapolated=doubtful)
        alone = Assessment(status="drift", shift=shift, findings=[finding])
        severity = grade(alone, task, usual, usual_magnitude)
        return min(severity, assessment.severity, key=SEVERITIES.index)

    return [replace(each, severity=own(each)) for each in assessment.findings]


def _is_broken(finding: Finding, shift: Shift) -> bool:
    """A step is graded by its effect on the target, where that is known."""
    if finding.kind == "step" and shift.directional_effect is not None:
        return False
    return (finding.strength or 0) >= BROKEN.get(finding.kind, inf)


def _class_change(usual: Outcome, assessment: Assessment) -> float:
    """Return the largest change in a class's expected share, against all but the commonest's.

    The directional effect follows one class, and misses a shift among the others.
    """
    shares = [(usual.classes[name].expected, c.expected) for name, c in assessment.classes.items()]
    known = [(was, now) for was, now in shares if was is not None and now is not None]
    if len(known) < 2:
        return 0.0
    return max(abs(now - was) for was, now in known) / max(1 - max(known)[0], 1e-6)


def _drops(task: Task, before: Performance, after: Performance) -> list[float]:
    """Return the falls in estimated performance. Realized ones may rest on a handful of labels."""
    if before.estimated is None or after.estimated is None:
        return []
    return task.performance_drops(before.estimated, after.estimated)
