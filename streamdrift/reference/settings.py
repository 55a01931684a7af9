"""The settings that a reference is fitted to, and that cannot change without a new one."""

from dataclasses import dataclass
from typing import Self

from streamdrift.config import Monitor
from streamdrift.errors import ConfigError


@dataclass(frozen=True)
class FitSettings:
    numeric: tuple[str, ...]
    categorical: tuple[str, ...]
    score: str | dict[str, str] | None
    prediction: str | None
    segment_by: str | None
    encoding: str
    task: str = "binary"
    positive: str | None = None
    classes: tuple[str, ...] = ()
    unit: str | None = None
    embeddings: tuple[str, ...] = ()

    @classmethod
    def of(cls, monitor: Monitor) -> Self:
        source = monitor.input
        return cls(
            source.numeric,
            source.categorical,
            source.score,
            source.prediction,
            source.segment_by,
            monitor.reconstruction.encoding,
            source.task,
            source.positive,
            source.class_names,
            source.unit,
            source.embeddings,
        )

    def check(self, monitor: Monitor) -> None:
        for name, now in vars(self.of(monitor)).items():
            if now != (was := getattr(self, name)):
                block = "reconstruction" if name == "encoding" else "input"
                raise ConfigError(
                    f"{block}.{name} has changed since the reference was fitted: "
                    f"{_difference(was, now)}. Run `streamdrift fit` again, or change it back."
                )


def _difference(was: tuple[str, ...] | str | None, now: tuple[str, ...] | str | None) -> str:
    if not isinstance(was, tuple) or not isinstance(now, tuple):
        return f"it was {was or 'not set'} and is {now or 'not set'}"
    if added := [name for name in now if name not in was]:
        return f"{added[0]!r} is new"
    if removed := [name for name in was if name not in now]:
        return f"{removed[0]!r} is gone"
    return "they are in another order"
