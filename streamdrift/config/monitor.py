"""A monitor: one stream, one reference, one way to cut windows."""

import re
from pathlib import Path
from typing import Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from streamdrift.config.base import DAY, SECOND, Duration, Properties, Section
from streamdrift.config.detection import Reconstruction, Thresholds
from streamdrift.config.input import Input
from streamdrift.config.labels import LateLabels

_LabelRole = Literal["performance", "join"]
TopicRole = Literal["results", "alerts", "rejected", "partials", "checkpoints", _LabelRole]

# Fewer windows cannot show how windows vary. The most is over a month of minutes.
_ROLLING_WINDOWS = range(7, 50_001)


class Windowing(Section):
    """Tumbling windows: `every` so long in event time, or so many `rows`."""

    every: Duration | None = Field(None, gt=0)
    rows: int | None = Field(None, gt=0, le=10**12)
    grace: Duration | None = None
    idle: Duration = Field(30 * SECOND, gt=0)
    horizon: Duration | None = None

    @property
    def effective_grace(self) -> int:
        """`grace`, or its default: five seconds, and at most a tenth of a window."""
        return min(5 * SECOND, (self.every or 0) // 10) if self.grace is None else self.grace

    @property
    def effective_horizon(self) -> int:
        """`horizon`, or its default: 24 windows, and at least three days."""
        return max(24 * (self.every or 0), 3 * DAY) if self.horizon is None else self.horizon

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.every is None) == (self.rows is None):
            raise ValueError("give either `every` (such as 1h) or `rows` (such as 10000)")
        return self


class Alerting(Section):
    """When results become alerts. None of this changes a window's own verdict."""

    fire_after: int | None = Field(None, ge=1)
    resolve_after: int | None = Field(None, ge=1)
    slow_drift: bool = True
    no_data: bool = True
    silence: Duration | None = None
    bad_share: float = Field(0.05, gt=0, le=1)
    volume: bool = True

    @property
    def bad_windows(self) -> int:
        """`fire_after`, or its default."""
        return self.fire_after or 2

    @property
    def good_windows(self) -> int:
        """`resolve_after`, or its default."""
        return self.resolve_after or 2


class Rolling(Section):
    """A baseline that is learned anew `every` so often, from the windows since the last time."""

    every: Duration | None = Field(None, gt=0)


class Topics(Section):
    """Names that replace `<name>.drift.<role>`."""

    results: str | None = None
    alerts: str | None = None
    rejected: str | None = None
    partials: str | None = None
    checkpoints: str | None = None
    performance: str | None = None
    join: str | None = None


class Monitor(Section):
    name: str
    reference: Path | None = None
    kafka: Properties = Field(default_factory=dict)
    input: Input
    labels: LateLabels | None = None
    window: Windowing
    reconstruction: Reconstruction = Reconstruction()
    thresholds: Thresholds = Thresholds()
    alerts: Alerting = Alerting()
    baseline: Rolling = Rolling()
    topics: Topics = Topics()

    @property
    def reference_path(self) -> Path:
        return self.reference or Path(f"{self.name}.reference")

    @property
    def topic_roles(self) -> list[TopicRole]:
        """The topics that this monitor writes. Two are only for labels that come on a topic."""
        unused = () if self.labels and self.labels.topic else get_args(_LabelRole)
        return [role for role in get_args(TopicRole) if role not in unused]

    @property
    def rolling_windows(self) -> int:
        """How many windows a rolling baseline lasts, or 0 if the baseline does not roll."""
        return (self.baseline.every or 0) // (self.window.every or 1)

    def topic(self, role: TopicRole) -> str:
        return getattr(self.topics, role) or f"{self.name}.drift.{role}"

    @field_validator("name")
    @classmethod
    def _names_topics(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", name):
            raise ValueError(
                f"{name!r} cannot name Kafka topics. Use up to 200 letters, digits, '.', '_' or '-'"
            )
        return name

    @model_validator(mode="after")
    def _joinable_labels(self) -> Self:
        if self.labels is not None:
            self.labels.check(self.input)
        return self

    @model_validator(mode="after")
    def _rolls_whole_windows(self) -> Self:
        if self.baseline.every and not self.window.every:
            raise ValueError("baseline.every needs time windows. Set window.every, or remove it")
        if self.baseline.every and self.rolling_windows not in _ROLLING_WINDOWS:
            raise ValueError(
                f"baseline.every must be {_ROLLING_WINDOWS[0]} to {_ROLLING_WINDOWS[-1]:,} windows "
                f"long, and is {self.rolling_windows:,}"
            )
        return self

    @model_validator(mode="after")
    def _distinct_topics(self) -> Self:
        read = {self.input.topic, self.labels and self.labels.topic}
        names = [*read, *map(self.topic, self.topic_roles)]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"the topic {name!r} has two roles. Give each its own topic")
        return self
