"""The feature schema: each feature's name and kind, in the order that arrays follow."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

FeatureKind = Literal["numeric", "categorical", "embedding"]
KEYS: dict[FeatureKind, str] = {
    "numeric": "numeric",
    "categorical": "categorical",
    "embedding": "embeddings",
}
"""The key of `input` that lists each kind."""


@dataclass(frozen=True)
class FeatureSchema:
    """A feature's number is its index in `names`. Only this class knows the order of the kinds."""

    by_kind: Mapping[FeatureKind, tuple[str, ...]]

    @classmethod
    def of(cls, source: object) -> Self:
        """Read settings that list names under each kind, as a monitor's `input` does."""
        return cls({kind: getattr(source, key) for kind, key in KEYS.items()})

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for names in self.by_kind.values() for name in names)

    @cached_property
    def kinds(self) -> tuple[FeatureKind, ...]:
        return tuple(kind for kind, names in self.by_kind.items() for _ in names)

    def select(self, kind: FeatureKind) -> slice:
        """Return the index that picks one kind from an array with an entry for each feature."""
        start = self.kinds.index(kind) if self.by_kind[kind] else 0
        return slice(start, start + len(self.by_kind[kind]))

    def features(self, kind: FeatureKind) -> range:
        return range(len(self))[self.select(kind)]

    def slot(self, feature: int) -> int:
        """Return a feature's index in arrays that hold only the features of its kind."""
        return feature - self.features(self.kinds[feature]).start
