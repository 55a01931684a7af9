"""A window's effect on the target: each feature's part, how far to trust it, and its sentences."""

from dataclasses import replace

import numpy as np

from streamdrift.detectors.base import Context
from streamdrift.records.batch import Floats, Ints
from streamdrift.records.measures import Assessment, Shift
from streamdrift.shift.attribution import EffectAttribution
from streamdrift.shift.outside import within_reference
from streamdrift.wording import listing

# Estimates are extrapolations from this share of rows outside the reference. If those rows' targets
# were the opposite of the estimate, a rate would be wrong by ten points.
MAX_OUTSIDE = 0.1

_MIN_RANKED = 0.01  # A fifth of the effect that makes a warning. Below it, strength ranks findings.
_NAMED = 3  # The most parts in a sentence.
_NEGLIGIBLE = 0.1  # A part is named from this share of the largest.


class Effects:
    def __init__(self, context: Context, usual: float | None) -> None:
        """`usual` is the reference's mean expected target."""
        encoder, baseline = context.encoder, context.baseline
        self._task, self._names, self._usual = encoder.task, encoder.schema.names, usual
        self._magnitude, counts = context.calibration.magnitude, baseline.sketch.counts
        self._outside = ~within_reference(encoder.schema, counts)
        self._attribution = None
        if (surrogate := encoder.surrogate) is not None:
            self._attribution = EffectAttribution(
                encoder.schema, surrogate, counts, baseline.sample
            )

    def split(self, counts: Ints, target: float | None) -> Floats | None:
        """Return each feature's part of the directional effect, if that is known."""
        if self._attribution is None or target is None or self._usual is None:
            return None
        return self._attribution.split(counts)

    def sizes(self, parts: Floats | None) -> Floats:
        """Return the sizes of the parts, with 0 for one that is unknown or too small to matter."""
        if parts is None or self._usual is None:
            return np.zeros(len(self._names))
        sizes = np.array([self._task.relative_effect(part, self._usual) for part in parts.tolist()])
        return np.where(sizes < _MIN_RANKED, 0, sizes)

    def describe(
        self, assessment: Assessment, counts: Ints, target: float | None, parts: Floats | None
    ) -> Assessment:
        """Complete the `shift` of a window whose status is settled."""
        shift, rows = assessment.shift, counts[0].sum()
        if not rows:
            return assessment
        outside = np.vecdot(counts, self._outside) / rows
        effect, share = shift.directional_effect, float(outside.max())
        shift = replace(
            shift,
            usual_magnitude=self._magnitude,
            expected_target=target,
            unexplained_effect=None
            if parts is None or effect is None
            else effect - float(parts.sum()),
            outside_share=share,
            extrapolated=share >= MAX_OUTSIDE and target is not None,
        )
        sentences = self._sentences(shift, parts) if assessment.status == "drift" else []
        if shift.extrapolated:
            doubt = f"{self._names[outside.argmax()]} lies outside the reference"
            sentences.append(f"Do not trust the estimates: {doubt} in {share:.0%} of rows.")
        return replace(assessment, shift=replace(shift, message=" ".join(sentences) or None))

    def _sentences(self, shift: Shift, parts: Floats | None) -> list[str]:
        if self._usual is None or shift.expected_target is None:
            return []
        clause, words = (
            self._task.describe_effect(self._usual, shift.expected_target),
            self._task.format_effect,
        )
        if clause is None:
            return []
        margin = "" if shift.target_margin is None else f" (±{words(shift.target_margin)[1:]})"
        sentences = [f"{clause[0].upper()}{clause[1:]}{margin}."]
        if parts is not None and (rest := shift.unexplained_effect) is not None:
            least = _NEGLIGIBLE * max(np.abs(parts).max(), abs(rest))
            largest = np.argsort(-np.abs(parts), kind="stable")[:_NAMED].tolist()
            named = [at for at in largest if abs(parts[at]) >= least]
            shares = [f"{words(parts[at])} from {self._names[at]}" for at in named]
            if abs(others := float(parts.sum() - parts[named].sum())) >= least:
                shares.append(f"{words(others)} from other features")
            if abs(rest) >= least:
                shares.append(f"{words(rest)} that no feature explains")
            sentences.append(f"That is {listing(shares, limit=len(shares))}.")
        return sentences
