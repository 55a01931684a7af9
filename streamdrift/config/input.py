"""The `input` block: where events come from and which of their fields matter."""

from collections import Counter
from typing import Literal, Self

from pydantic import model_validator

from streamdrift.config.base import Section


class Input(Section):
    topic: str | None = None
    start: Literal["earliest", "latest"] = "earliest"
    timestamp: str | None = None
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    score: str | None = None
    prediction: str | None = None
    label: str | None = None
    segment_by: str | None = None

    @property
    def features(self) -> tuple[str, ...]:
        """Every feature, in the order that all arrays follow: numeric, then categorical."""
        return self.numeric + self.categorical

    @model_validator(mode="after")
    def _distinct_features(self) -> Self:
        if not self.features:
            raise ValueError("no features. List at least one under numeric or categorical")
        name, count = Counter(self.features).most_common(1)[0]
        if count > 1:
            raise ValueError(f"the feature {name!r} is listed {count} times. List it once")
        return self
