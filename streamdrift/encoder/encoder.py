"""From rows to a summary: the part of a reference that every row passes through."""

from dataclasses import dataclass, replace

import numpy as np

from streamdrift.encoder.binning import Binning, Segmentation
from streamdrift.encoder.copula import EXACT_ROWS, GaussianCopula
from streamdrift.encoder.probes import Probes
from streamdrift.encoder.standard import Standard
from streamdrift.encoder.surrogate import Surrogate
from streamdrift.records.batch import Batch, Floats, Ints
from streamdrift.schema import FeatureSchema
from streamdrift.sketches import Summary
from streamdrift.sketches.bins import Bins
from streamdrift.sketches.categories import UNSEEN
from streamdrift.sketches.examples import Example, merge_examples, sample_examples
from streamdrift.sketches.sample import (
    Keys,
    RowSample,
    UnseenValue,
    merge_unseen,
    sample_unseen,
)
from streamdrift.sketches.segments import SegmentKey
from streamdrift.sketches.sketch import Sketch
from streamdrift.sketches.summary import Parts
from streamdrift.tasks import Task

_SLAB = 6 * EXACT_ROWS  # Rows summarised at a time, which bounds the memory that it takes.


@dataclass(frozen=True)
class Encoder:
    binning: Binning
    copula: GaussianCopula
    standard: Standard | None
    task: Task
    segmentation: Segmentation | None
    segments: tuple[GaussianCopula | None, ...]
    """Each segment's own copula. The pooled segment has none if the reference lacks it."""
    surrogate: Surrogate | None = None
    """None unless the rows have an expected target that varies. Release 0.1.0 had none."""
    probes: Probes | None = None
    """None in a reference of release 0.1.0."""

    @property
    def schema(self) -> FeatureSchema:
        return self.binning.schema

    def summarize(self, batch: Batch, reference: str) -> Summary:
        """Reduce rows to a summary that carries the hash `reference`.

        Its parts are the task's, the probes', those of `BinnedRows`, the surrogate's `residuals`,
        and `invalid`, which counts each feature's unreadable values.
        """
        total = self._summarize(batch[:_SLAB] if len(batch) > _SLAB else batch, reference)
        for start in range(_SLAB, len(batch), _SLAB):
            total += self._summarize(batch[start : start + _SLAB], reference)
        return total

    def summarize_outputs(self, batch: Batch, bins: Bins) -> Parts:
        """Return only those of a summary's parts that are about the model."""
        batch, screened = self.task.screen(batch)
        return {**screened, **self._accumulate(batch, bins)[1]}

    def _accumulate(self, batch: Batch, bins: Bins) -> tuple[Floats | None, Parts]:
        target, parts = self.task.accumulate(batch, bins)
        if self.surrogate is not None and target is not None:
            parts = {**parts, "residuals": self.surrogate.residuals(bins, target)}
        return target, parts

    def _summarize(self, given: Batch, reference: str) -> Summary:
        batch, screened = self.task.screen(self.binning.screen(given))
        bins, keys, sums, squares, embeddings = self.binning.place(batch)
        whole = self.copula.sketch(bins, keys)
        if self.standard is not None:
            error, residuals = self.standard.measure(self.schema, batch.numeric, bins)
            whole = replace(whole, residuals=residuals, errors=np.array([error, whole.errors[1]]))
        target, outputs = self._accumulate(batch, bins)
        segments, segment_outputs = self._segments(given, bins, keys)
        invalid = np.zeros(len(bins), np.int64) if batch.invalid is None else batch.invalid.sum(1)
        parts = {"sums": sums, "squares": squares, "invalid": invalid, **embeddings}
        probed = self.probes.accumulate(batch, bins) if self.probes else {}
        return Summary(
            reference=reference,
            whole=whole,
            segments=segments,
            outputs=segment_outputs,
            sample=RowSample.of(keys, bins, None if target is None else target.astype(np.float32)),
            unseen=self._unseen(batch, bins, keys, whole.counts),
            parts={**parts, **probed, **screened, **outputs},
            examples=self._examples(batch, bins, keys),
        )

    def _segments(
        self, batch: Batch, bins: Bins, keys: Keys
    ) -> tuple[dict[SegmentKey, Sketch], dict[SegmentKey, Parts]]:
        """One that the reference lacks is sketched with the copula of the whole."""
        if self.segmentation is None or batch.segment is None:
            return {}, {}
        sketches, parts, outputs = {}, {}, self.task.read(batch)[0].only_outputs()
        for key, rows in self.segmentation.split(batch.segment, len(bins)).items():
            if copula := self.copula if isinstance(key, str) else self.segments[key]:
                own = bins.take(rows, axis=1)
                sketches[key] = copula.sketch(own, keys[rows])
                if outputs.outputs and self.segmentation.known is not None:
                    parts[key] = self.summarize_outputs(outputs[rows], own)
        return sketches, parts

    def _examples(self, batch: Batch, bins: Bins, keys: Keys) -> tuple[Example, ...]:
        if (ids := batch.id) is None:
            return ()
        embeddings = self.schema.features("embedding")
        return merge_examples(
            example for at in embeddings for example in sample_examples(at, bins[at], keys, ids)
        )

    def _unseen(
        self, batch: Batch, bins: Bins, keys: Keys, counts: Ints
    ) -> tuple[UnseenValue, ...]:
        found = []
        for feature, values in zip(self.binning.categorical, batch.categorical, strict=True):
            if counts[feature, UNSEEN]:
                rows = np.flatnonzero(bins[feature] == UNSEEN)
                found += sample_unseen(feature, keys[rows], values[rows])
        return merge_unseen(found)
