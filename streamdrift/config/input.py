"""The `input` block: where events come from and which of their fields matter."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from streamdrift.config.base import Properties, Section
from streamdrift.wording import listing

MAX_FEATURES = 2_000
MAX_EMBEDDINGS = 16  # Each adds up to 2 MB to the reference, and 2 kB to a row.
MAX_PATH_STEPS = 32
MAX_CLASSES = 256  # Each adds 8 kB to a window's summary.

EPOCH_UNITS = ("s", "ms", "us", "ns", "days", "excel")

_RANGE = re.compile(r"(.*)\[(\d{1,9}):(\d{1,9})\]")


class Input(Section):
    topic: str | None = None
    start: Literal["earliest", "latest"] = "earliest"
    registry: Properties = Field(default_factory=dict)
    """Properties of the Schema Registry client, for Avro, Protobuf and JSON Schema."""
    rows: str | None = None
    """The path of the row, or of the array of rows, inside an event."""
    where: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The values that a row may have in each of these fields. Other rows are skipped."""
    timestamp: str | None = None
    time_of_day: str | None = None
    """The second path of `timestamp: [Date, Time]`. `timestamp` then holds the first."""
    timestamp_format: str | None = None
    """The unit of a number, or a strftime pattern."""
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    embeddings: tuple[str, ...] = ()
    """Arrays of numbers, each of which is one feature."""
    task: Literal["binary", "multiclass", "regression"] = "binary"
    score: str | dict[str, str] | None = None
    """Under multiclass: each class's field, or one field that holds an array."""
    prediction: str | None = None
    label: str | None = None
    positive: str | None = None
    """The positive class. Under multiclass, the class whose share effects are measured on."""
    classes: tuple[str, ...] = ()
    """A multiclass model's classes, in the order of the score's array."""
    unit: str | None = Field(None, max_length=20)
    """The unit of a regression's target, for messages."""
    segment_by: str | None = None
    id: str | None = None
    """The field that identifies a row. It joins late labels, and names example rows."""

    @property
    def features(self) -> tuple[str, ...]:
        """Every feature, in the order that all arrays follow: numeric, categorical, embeddings."""
        return self.numeric + self.categorical + self.embeddings

    @property
    def outputs(self) -> tuple[str, ...]:
        """The fields of the score, the prediction and the label that the monitor names."""
        scores = self.score.values() if isinstance(self.score, dict) else [self.score]
        return tuple(filter(None, (*scores, self.prediction, self.label)))

    @property
    def has_class_names(self) -> bool:
        """Whether the prediction and the label are read as text."""
        return self.task == "multiclass" or self.positive is not None

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes, if the monitor declares them."""
        return tuple(self.score) if isinstance(self.score, dict) else self.classes

    @property
    def score_array(self) -> str | None:
        """The field that holds every class's probability, if there is one."""
        return self.score if self.task == "multiclass" and isinstance(self.score, str) else None

    @property
    def number_paths(self) -> tuple[str, ...]:
        """The features and outputs that are each read as a number."""
        others = (self.score_array, *(self.prediction, self.label) * self.has_class_names)
        return self.numeric + tuple(path for path in self.outputs if path not in others)

    def field(self, role: str) -> str:
        """Return the name of the score, the prediction or the label, for a message."""
        named = getattr(self, role) or ""
        return listing(list(named.values()), limit=3) if isinstance(named, dict) else named

    @property
    def time_paths(self) -> tuple[str, ...]:
        """The fields that make up the event time: none, one, or a date and a time of day."""
        return tuple(filter(None, (self.timestamp, self.time_of_day)))

    @property
    def paths(self) -> tuple[str, ...]:
        """Every field that the monitor reads, once each."""
        named = (*self.time_paths, *self.features, *self.outputs, self.segment_by, self.id)
        return tuple(dict.fromkeys(filter(None, (*named, *self.where))))

    @model_validator(mode="before")
    @classmethod
    def _split_date_and_time(cls, block: Any) -> Any:
        paths = block.get("timestamp") if isinstance(block, dict) else None
        if not isinstance(paths, list | tuple):
            return block
        if len(paths) != 2 or not all(paths) or paths[0] == paths[1]:
            raise ValueError("timestamp is one field, or a date and a time of day: [Date, Time]")
        return block | {"timestamp": paths[0], "time_of_day": paths[1]}

    @field_validator("numeric", "categorical")
    @classmethod
    def _spell_out_vectors(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        """Turn `embedding[0:3]` into `embedding[0]`, `embedding[1]` and `embedding[2]`."""
        features: list[str] = []
        for name in names:
            if match := _RANGE.fullmatch(name):
                positions = range(int(match[2]), int(match[3]))
                if not positions:
                    raise ValueError(f"{name!r} is empty. The first three items are [0:3]")
                features += (
                    f"{match[1]}[{position}]" for position in positions[: MAX_FEATURES + 1]
                )
            else:
                features.append(name)
            _limit_features(len(features))
        return tuple(features)

    @field_validator("where", mode="before")
    @classmethod
    def _allowed_values(cls, where: Any) -> dict[str, list[str]]:
        if not isinstance(where, dict):
            raise ValueError("write each field with its value, such as {model: churn}")
        allowed = {}
        for path, given in where.items():
            values = given if isinstance(given, list | tuple | set | frozenset) else [given]
            if not path or not values or not all(map(_is_single_value, values)):
                raise ValueError(f"give {path!r} a value, or a list of values: [a, b]")
            allowed[str(path)] = sorted(map(str, values))
        return allowed

    @field_validator("score", "positive", "classes", mode="before")
    @classmethod
    def _classes_as_text(cls, value: Any, info: ValidationInfo) -> Any:
        """From Python a class may be a number or a truth value, and the classes an array."""
        if info.field_name == "positive":
            return str(value) if _is_single_value(value) else None if value == "" else value
        if info.field_name == "classes":
            is_many = isinstance(value, Iterable) and not isinstance(value, str)
            return [str(each) for each in value] if is_many else value
        if isinstance(value, dict) and value and all(map(_is_single_value, value.values())):
            return {str(name): str(path) for name, path in value.items()}
        if not isinstance(value, str | int):
            raise ValueError("name one field, or each class's: {cat: p_cat, dog: p_dog}")
        return value

    @model_validator(mode="after")
    def _outputs_suit_the_task(self) -> Self:
        belongs = {
            "classes": ("multiclass",),
            "unit": ("regression",),
            "positive": ("binary", "multiclass"),
        }
        for key, tasks in belongs.items():
            if getattr(self, key) and self.task not in tasks:
                raise ValueError(f"{key} needs task: {tasks[0]}. Set that, or remove {key}")
        if self.task == "regression" and self.score:
            raise ValueError("a regression has no score. Name its predicted value as prediction")
        if isinstance(self.score, dict):
            if self.task != "multiclass":
                raise ValueError("a score for each class needs task: multiclass")
            if self.classes and set(self.classes) != set(self.score):
                raise ValueError("classes and score name different classes. Remove classes")
            if len(set(self.score.values())) < len(self.score):
                raise ValueError("two classes have the same field under score. Give each its own")
        if (names := self.class_names) and not 2 <= len(names) <= MAX_CLASSES:
            raise ValueError(f"a multiclass model has from 2 to {MAX_CLASSES} classes")
        if not all(name.strip() for name in names):
            raise ValueError("a class has no name. Name it, or remove it")
        return self

    @field_validator("timestamp_format")
    @classmethod
    def _unit_or_pattern(cls, text: str | None) -> str | None:
        text = text and text.replace(".%f", "%.f")  # polars writes Python's `.%f` as `%.f`.
        if text is not None and text not in EPOCH_UNITS and not _is_pattern(text):
            raise ValueError(
                f"{text!r} is neither a unit ({', '.join(EPOCH_UNITS)}) nor a strftime pattern "
                'with a year, such as "%d/%m/%Y %H:%M"'
            )
        return text

    @model_validator(mode="after")
    def _usable_fields(self) -> Self:
        if not self.features:
            raise ValueError(
                "no features. List at least one under numeric, categorical or embeddings"
            )
        if len(self.embeddings) > MAX_EMBEDDINGS:
            raise ValueError(
                f"over {MAX_EMBEDDINGS} embeddings, the limit. Split them among monitors"
            )
        if ranges := list(filter(_RANGE.fullmatch, self.embeddings)):
            raise ValueError(f"an embedding is a whole array. Name {ranges[0]!r} without its range")
        _limit_features(len(self.features))
        name, count = Counter(self.features).most_common(1)[0]
        if count > 1:
            raise ValueError(f"the feature {name!r} is listed {count} times. List it once")
        if "" in self.features:
            raise ValueError("a feature has no name. Name it, or remove it")
        if self.time_of_day and not self.timestamp:
            raise ValueError("a time of day needs its date. Write timestamp: [Date, Time]")
        for path in self.paths:
            if path.count(".") + path.count("[") >= MAX_PATH_STEPS:
                raise ValueError(f"{path[:60]!r} has over {MAX_PATH_STEPS} steps, the limit")
        if self.registry and "url" not in self.registry:
            raise ValueError("registry has no url. Add one, such as url: http://localhost:8081")
        return self


def _is_single_value(value: object) -> bool:
    return not isinstance(value, dict | list | tuple | None) and bool(str(value).strip())


def _is_pattern(text: str) -> bool:
    import polars as pl  # polars is slow to import, and only this setting needs it.

    try:
        pl.Series(["?"]).str.to_datetime(text, strict=False)
    except pl.exceptions.PolarsError:
        return False
    known = re.fullmatch(r"([^%]|%[-_0.:#369]*[aAbBCdDefFGhHIjklmMpPrRsSTuUVwWyYzZ%+])*", text)
    return bool(known and re.search("%[YyFDGs+]", text))


def _limit_features(count: int) -> None:
    if count > MAX_FEATURES:
        raise ValueError(f"over {MAX_FEATURES:,} features, the limit. Split them among monitors")
