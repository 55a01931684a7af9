"""Accepts and mutes as people are shown them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from streamdrift.records.controls import Accept, Mute
from streamdrift.records.events import to_datetime
from streamdrift.wording import listing, utc_time


@dataclass(frozen=True)
class MuteReport:
    feature: str | None
    at: datetime
    until: datetime
    who: str
    why: str

    @classmethod
    def of(cls, mute: Mute) -> Self:
        return cls(mute.feature, to_datetime(mute.at), to_datetime(mute.until), mute.who, mute.why)

    def __str__(self) -> str:
        subject = "every alert" if self.feature is None else self.feature
        return f"Muted {subject} until {utc_time(self.until)}, {_signature(self.who, self.why)}"


@dataclass(frozen=True)
class AcceptReport:
    id: str
    features: list[str]
    at: datetime
    windows: int
    rows: int
    who: str
    why: str

    @classmethod
    def of(cls, it: Accept) -> Self:
        return cls(it.id, it.features, to_datetime(it.at), it.windows, it.rows, it.who, it.why)

    def __str__(self) -> str:
        subject, rows = listing(self.features or ["every feature"]), f"{self.rows:,} rows"
        when = f"from {rows} at {utc_time(self.at)}"
        return f"Accepted {subject} {when}, {_signature(self.who, self.why)}"


def _signature(who: str, why: str) -> str:
    return f"by {who}: {why}" if why else f"by {who}."
