"""The `labels` block: true outcomes that arrive after their predictions, on a topic or in files."""

from typing import Any

from pydantic import Field, ValidationError

from streamdrift.config.base import DAY, MINUTE, Duration, Section
from streamdrift.config.input import Input


class LateLabels(Section):
    topic: str | None = None
    id: str | None = None
    """The field that holds the prediction's id. By default it is named as in the input."""
    label: str | None = None
    """By default `input.label`, or else `label`."""
    timestamp: str | None = None
    """The field that says when a label became known. Without one, Kafka's record times count."""
    timestamp_format: str | None = None
    rows: str | None = None
    where: dict[str, Any] = Field(default_factory=dict)
    within: Duration = Field(30 * DAY, gt=0)
    # This holds 5 million labelled predictions of a regression, with room for corrections.
    memory_mb: int = Field(320, ge=1, le=10**6)

    @property
    def hold(self) -> int:
        """How long a prediction is held. The margin lets a label that was in time be read."""
        return self.within + self.within // 10 + MINUTE

    def field(self, source: Input) -> str:
        return self.label or source.label or "label"

    def as_input(self, source: Input, *, numeric: bool = False) -> Input:
        """Describe label records as an input whose one feature is the label.

        They then come in every format that events do. A label is read as a category, unless it is
        `numeric`.
        """
        block = self.model_dump(include={"topic", "timestamp", "timestamp_format", "rows", "where"})
        block |= source.model_dump(include={"registry", "decimal", "day_first"})
        block |= {"id": self.id or source.id}
        block["numeric" if numeric else "categorical"] = [self.field(source)]
        return Input.model_validate(block)

    def check(self, source: Input) -> None:
        """Raise `ValueError` unless these labels can be joined to the input's rows."""
        if source.id is None:
            raise ValueError("late labels are joined by id. Name the rows' id under input.id")
        if not (source.score or source.prediction):
            raise ValueError("late labels need a score or a prediction. Name one under input")
        if self.topic and self.topic == source.topic and not (self.where and source.where):
            raise ValueError(
                "labels.topic is the input's topic. Tell their records apart with labels.where "
                "and input.where, or for a label inside each event, set input.label instead"
            )
        try:
            self.as_input(source)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, ("labels", *problem["loc"])))
            raise ValueError(f"{where}: {problem['msg'].removeprefix('Value error, ')}") from None
