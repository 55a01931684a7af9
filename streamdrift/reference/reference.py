"""A reference: a frozen encoder, and the baseline that was fitted with it. It holds no raw rows."""

import zlib
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from streamdrift.baseline import Baseline
from streamdrift.config import Monitor
from streamdrift.encoder import Encoder
from streamdrift.records.batch import Batch
from streamdrift.records.conventions import Conventions
from streamdrift.records.profile import ReferenceProfile
from streamdrift.records.stored import reading
from streamdrift.reference import contents, storage
from streamdrift.reference.profile import profile
from streamdrift.reference.settings import FitSettings
from streamdrift.sketches import Summary


@dataclass(frozen=True)
class Reference:
    settings: FitSettings
    encoder: Encoder
    baseline: Baseline
    notes: list[str]
    """What the fit learned, in sentences."""
    conventions: Conventions | None = None
    """How its files wrote dates and numbers, if they showed it."""

    @classmethod
    def load(cls, path: Path | str) -> Self:
        parts, body = storage.read(Path(path), contents.load)
        reference = cls(*parts)
        vars(reference)["_body"] = body  # It keeps its file's hash, and is saved as it was read.
        return reference

    def save(self, path: Path | str) -> None:
        storage.write(Path(path), self._body)

    @cached_property
    def hash(self) -> str:
        """That of its file. Summaries carry it, whichever baseline they are then held to."""
        return storage.digest(self._body)

    @cached_property
    def _body(self) -> bytes:
        return contents.dump(
            self.settings, self.encoder, self.baseline, self.notes, self.conventions
        )

    @property
    def rows(self) -> int:
        return self.baseline.rows

    def check(self, monitor: Monitor) -> None:
        """Refuse a monitor that this reference was not fitted for."""
        self.settings.check(monitor)

    def advice(self, monitor: Monitor) -> str | None:
        """Say which tests a refit would bring this monitor, if any."""
        if monitor.thresholds.rule != "calibrated":
            return None
        if self.encoder.probes is None:
            return (
                "This reference is from release 0.1.0, and keeps that release's tests. Fit it "
                "again to get the newer ones, such as those for pipeline faults and sudden changes."
            )
        fitted, own = self.baseline.calibration, self.baseline.calibration_for(monitor.window)
        if fitted.traces is not None and own is not fitted:
            return (
                "This reference was fitted on windows of another size. Fit it again to test these "
                "for sudden changes."
            )
        return None

    def with_conventions(self, conventions: Conventions) -> Self:
        """Keep what reading its files settled. If that was nothing, the hash stays the same."""
        return (
            self if conventions == Conventions() else replace(self, conventions=copy(conventions))
        )

    def dump_baseline(self, baseline: Baseline) -> bytes:
        """Write another baseline of this encoder, for `with_baseline`."""
        return zlib.compress(replace(self, baseline=baseline)._body)

    def with_baseline(self, data: bytes) -> Self:
        """Return this reference with another baseline. It keeps its hash and its encoder."""
        with reading("An accepted baseline"):
            body = zlib.decompressobj().decompress(data, storage.MAX_BYTES)
            other = replace(self, baseline=contents.load(body)[2])
        vars(other).update(_body=self._body, hash=self.hash)
        return other

    def summarize(self, batch: Batch) -> Summary:
        return self.encoder.summarize(batch, self.hash)

    def profile(self) -> ReferenceProfile:
        return profile(self.encoder, self.baseline)

    def __repr__(self) -> str:
        return f"<Reference {self.hash}: {self.rows:,} rows of {len(self.encoder.schema)} features>"
