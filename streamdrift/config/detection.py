"""The `reconstruction` and `thresholds` blocks: how a window is measured and judged."""

from typing import Literal, Self

from pydantic import Field, model_validator

from streamdrift.config.base import Section


class Reconstruction(Section):
    encoding: Literal["ranks", "standard"] = "ranks"


class Limit(Section):
    """A user's own bound on one measure of a result."""

    metric: str
    feature: str | None = None
    class_name: str | None = None
    """For a multiclass model's shares. Without one, the limit holds for every class."""
    above: float | None = None
    below: float | None = None
    beyond: float | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.above is None and self.below is None and self.beyond is None:
            raise ValueError(f"the limit on {self.metric} has no bound. Add above, below or beyond")
        return self


class Thresholds(Section):
    rule: Literal["calibrated", "three_sigma"] = "calibrated"
    false_alarm_rate: float = Field(0.01, gt=0, le=0.5)
    effect_floor: float = Field(0.05, ge=0)
    limits: tuple[Limit, ...] = ()
