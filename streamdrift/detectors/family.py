"""What every family of tests has in common. Each test is a window's mean of a bounded score."""

from typing import NamedTuple, Protocol

import numpy as np

from streamdrift.detectors.rule import Kind, Tests
from streamdrift.records.batch import Floats, Ints
from streamdrift.sketches.bins import Singles
from streamdrift.sketches.sketch import Sketch

EVERY_FEATURE = -1


class Specimen(NamedTuple):
    """Rows of the reference, from which the spread of each test's score is learned."""

    scores: Singles
    """The normal scores of a sample."""
    errors: Floats
    """Every row's reconstruction error and noise, out of sample."""


class Family(Protocol):
    @property
    def kind(self) -> Kind: ...

    @property
    def features(self) -> Ints:
        """Two rows: what each test looks at. A test of one feature names it twice."""

    def measure(self, sketch: Sketch) -> tuple[Floats, Ints]:
        """Return each test's mean score, and the rows behind it."""

    def learn(self, specimen: Specimen) -> Tests: ...


def singly(features: Ints) -> Ints:
    return np.array([features, features], np.int64)
