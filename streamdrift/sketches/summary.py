"""A summary: all that is kept of a window's rows. Its size is bounded, and summaries add."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamdrift.errors import StreamdriftError
from streamdrift.records.outputs import COUNTS_SHAPE
from streamdrift.records.packing import narrowed, pack
from streamdrift.records.unpacking import DAMAGE, unpack_checked
from streamdrift.sketches.bins import BINS
from streamdrift.sketches.examples import Example, merge_examples
from streamdrift.sketches.numbers import NUMERIC_BINS
from streamdrift.sketches.sample import RowSample, UnseenValue, merge_unseen
from streamdrift.sketches.segments import SegmentKey, by_segment
from streamdrift.sketches.sketch import Sketch

Parts = Mapping[str, NDArray[Any]]
"""Named arrays that add elementwise. A part is stored under its name, so a name never changes."""

_MAX_HISTOGRAMS = 10_000  # Sketches times features. The widest segmented monitor has 8,000.
# The stored format: the parts that every summary has, and a sketch's fields after its counts.
_REQUIRED = {"sums", "squares", "invalid", "score_counts", "score_sum", "outcomes"}
_NARROWED = {"repeats"}  # Parts that hold many small counts.
_MOMENTS = ("scores", "squares", "products", "residuals", "errors")


@dataclass(frozen=True)
class Summary:
    reference: str
    """The hash of the reference whose bins these are."""
    whole: Sketch
    segments: Mapping[SegmentKey, Sketch]
    """One without rows is absent."""
    sample: RowSample
    unseen: tuple[UnseenValue, ...]
    parts: Parts
    """`Encoder.summarize` and the task say what each holds."""
    outputs: Mapping[SegmentKey, Parts] = field(default_factory=dict)
    """Each segment's parts of the model's outputs."""
    examples: tuple[Example, ...] = ()
    is_discounted: bool = False
    """Its sums are of the effective rows already. Such a summary is not stored."""

    @property
    def rows(self) -> int:
        return self.whole.rows

    @property
    def effective_rows(self) -> float:
        """How many independent rows these are worth, given their duplicates."""
        return self.rows * self._row_weight

    def discounted(self) -> Self:
        """Return the summary that the tests read: the same shares and means, of the effective rows.

        Its counts may be fractions.
        """
        if (weight := self._row_weight) == 1:
            return self
        return replace(
            self,
            is_discounted=True,
            whole=self.whole.scaled(weight),
            segments={at: sketch.scaled(weight) for at, sketch in self.segments.items()},
            parts=_scaled(self.parts, weight),
            outputs={key: _scaled(parts, weight) for key, parts in self.outputs.items()},
        )

    @property
    def _row_weight(self) -> float:
        """It has few binary digits, so that counts stay exact when they are multiplied by it."""
        return 1 if self.is_discounted else round(2**16 / self.sample.design_effect) / 2**16

    def __add__(self, other: Self) -> Self:
        return self.total([self, other])

    @classmethod
    def total(cls, summaries: Iterable[Self]) -> Self:
        """Add one or more summaries of the same reference."""
        terms = list(summaries)
        references = {term.reference for term in terms}
        if len(references) != 1:
            raise ValueError(f"only summaries of one reference add, not of {sorted(references)}")
        if len(terms) == 1:
            return terms[0]
        features = len(terms[0].whole.counts)
        segments = by_segment([term.segments for term in terms], features)
        outputs = by_segment([term.outputs for term in terms], features)
        return cls(
            reference=terms[0].reference,
            whole=Sketch.total([term.whole for term in terms]),
            segments={key: Sketch.total(each) for key, each in segments.items()},
            sample=RowSample.total([term.sample for term in terms]),
            unseen=merge_unseen(value for term in terms for value in term.unseen),
            parts=add_parts(term.parts for term in terms),
            outputs={key: add_parts(each) for key, each in outputs.items()},
            examples=merge_examples(each for term in terms for each in term.examples),
        )

    def to_bytes(self) -> bytes:
        """Write the summary. Empty bins take a bit each, and counts as few bytes as hold them."""
        sketches = [self.whole, *self.segments.values()]
        counts = np.array([sketch.counts for sketch in sketches])
        filled = counts > 0
        sums = self.parts["sums"]
        arrays = {
            **self.parts,
            **{name: narrowed(self.parts[name]) for name in _NARROWED & self.parts.keys()},
            "filled": np.packbits(filled, axis=-1),
            "counts": narrowed(counts[filled]),
            "sums": sums[_with_sums(filled[0], len(sums))],
            "keys": self.sample.keys,
            "weights": narrowed(self.sample.weights),
            "bins": self.sample.bins,
            "buckets": narrowed(self.sample.buckets),
        }
        if self.sample.target is not None:
            arrays["concept"] = self.sample.target
        for at, sketch in enumerate(sketches):
            moments = (getattr(sketch, each.name) for each in fields(Sketch)[1:])
            arrays |= {f"{at}.{name}": each for name, each in zip(_MOMENTS, moments, strict=True)}
        for at, key in enumerate(self.segments):
            arrays |= {f"{at}/{name}": each for name, each in self.outputs.get(key, {}).items()}
        return pack([self.reference, list(self.segments), self.unseen, *self.examples], arrays)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Self:
        try:
            with np.errstate(all="raise"):
                return cls._from_arrays(*unpack_checked(data))
        except DAMAGE as error:
            raise StreamdriftError("A stored summary is damaged, or of another format.") from error

    @classmethod
    def _from_arrays(cls, header: Any, arrays: dict[str, NDArray[Any]]) -> Self:
        reference, segments, unseen, *examples = header
        # `filled` has one bit for each bin, and each bit becomes a 64-bit count. Check the shapes
        # before unpacking, so that a damaged summary cannot exhaust memory.
        sketches, features, width = arrays["filled"].shape
        fits = (sketches, width) == (len(segments) + 1, BINS // 8)
        if (
            not fits
            or not arrays.keys() >= _REQUIRED
            or not len(arrays["squares"]) <= features
            or sketches * features > _MAX_HISTOGRAMS
        ):
            raise ValueError(f"its counts have the shape {arrays['filled'].shape}")
        arrays.setdefault("outputs", np.zeros(COUNTS_SHAPE, np.int64))  # Release 0.1.0 had none.
        filled = np.unpackbits(arrays.pop("filled"), axis=-1, count=BINS).view(bool)
        counts = np.zeros(filled.shape, np.int64)
        counts[filled] = arrays.pop("counts")
        sums = np.zeros((len(arrays["squares"]), NUMERIC_BINS))
        sums[_with_sums(filled[0], len(sums))] = arrays["sums"]
        whole, *others = (
            Sketch(each, *(arrays.pop(f"{at}.{name}") for name in _MOMENTS))
            for at, each in enumerate(counts)
        )
        weights, buckets = (arrays.pop(name).astype(np.int64) for name in ("weights", "buckets"))
        keys, bins, target = arrays.pop("keys"), arrays.pop("bins"), arrays.pop("concept", None)
        widened = {name: arrays[name].astype(np.int64) for name in _NARROWED & arrays.keys()}
        outputs: dict[SegmentKey, dict[str, NDArray[Any]]] = {}
        for stored in [name for name in arrays if "/" in name]:
            at, name = stored.split("/")
            outputs.setdefault(segments[int(at)], {})[name] = arrays.pop(stored)
        return cls(
            reference=reference,
            whole=whole,
            segments=dict(zip(segments, others, strict=True)),
            sample=RowSample(keys, weights, bins, target, buckets),
            unseen=tuple(map(tuple, unseen)),
            parts=arrays | widened | {"sums": sums},
            examples=tuple(map(tuple, examples)),
            outputs=outputs,
        )


def _with_sums(filled: NDArray[np.bool_], numeric: int) -> NDArray[np.bool_]:
    """Say which bins' sums are stored. The format puts the numeric features first."""
    return filled[:numeric, :NUMERIC_BINS]


def add_parts(terms: Iterable[Parts]) -> Parts:
    total: dict[str, NDArray[Any]] = {}
    for parts in terms:
        total |= {
            name: total[name] + each if name in total else each for name, each in parts.items()
        }
    return total


def _scaled(parts: Parts, factor: float) -> Parts:
    return {name: part * factor for name, part in parts.items()}
