"""The data behind a page's figures, packed so that a long, wide backtest makes a small file."""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from streamdrift.records.measures import Finding
from streamdrift.report import closeups, wording
from streamdrift.report.page_model import PageModel, facts, sentence
from streamdrift.report.style import Json
from streamdrift.report.timeline import Point, Timeline, window_key
from streamdrift.report.trends import ROW_HEIGHT, TrendFigures
from streamdrift.wording import listing

# With plotly's 4.7 MB and the page's text, this keeps a report under 15 MB.
_MAX_BYTES = 9_500_000

# Histograms are stored as the square roots of their shares, which gives every bin the same sampling
# noise. The roots are quantized to the largest of these numbers of steps that fits the budget. The
# first loses nothing that a figure or a tooltip shows.
_STEPS = (65_535, 255, 180, 127, 90, 63, 45, 31, 22)

# The report holds about this many tables of feature pairs. Each window keeps at least its first.
_MAX_PAIR_TABLES = 10_000

# A cell packs a feature's distance or missing rate in thousandths, and whether it was flagged.
_UNKNOWN = 1_023
_FLAGGED = 1_024


def pack(
    timeline: Timeline, trends: TrendFigures, figures: Json, model: PageModel, marked: range
) -> Json:
    """Return what `page.js` unpacks. `marked` is the windows of an injected fault."""
    points, axis = timeline.points, trends.axis
    pairs = _Pairs()

    def window(point: Point) -> Json:
        findings: list[list[object]] = [
            [sentence(each), model.subject(each)] for each in point.findings
        ]
        joint = [at for at, each in enumerate(point.findings) if each.pair is not None]
        for at in joint[: max(1, _MAX_PAIR_TABLES // len(points))]:
            findings[at] += pairs.add(point.findings[at])
        segments = [name for name, each in point.segments.items() if each.status == "drift"]
        drifting = [("Drifting segments", listing(segments, limit=3))] if segments else []
        return {
            "key": window_key(point.window),
            "name": wording.dated_name(point.window),
            "status": point.status,
            "final": point.final,
            "facts": facts(point, timeline.reference_profile) + drifting,
            "findings": findings,
        }

    def span(positions: range) -> list[float]:
        return [axis.x[positions[0]] - axis.width / 2, axis.x[positions[-1]] + axis.width / 2]

    overview = {
        "figures": figures,
        "windows": list(map(window, points)),
        "pairs": pairs.figures,
        "x": axis.x,
        "timed": axis.timed,
        "focus": model.focus,
        "fault": span(marked) if marked else None,
        "names": timeline.names,
        "ranking": trends.ranking(),
        "rowHeight": ROW_HEIGHT,
        "distributions": [
            closeups.distribution(
                profile, np.zeros(len(profile.shares)), timeline.reference_profile.target
            )
            for profile in timeline.profiles
        ],
    }
    packed = {"overview": _deflate(_to_json(overview)), **_cells(points)}
    room = _MAX_BYTES - sum(map(len, packed.values()))
    total = timeline.bins[-1].stop
    counts = np.array([point.counts for point in points]).reshape(-1, total)
    shares = [_shares(counts[:, at], room * (at.stop - at.start) // total) for at in timeline.bins]
    return {**packed, "shares": shares}


class _Pairs:
    """One figure for each pair of features, into which the page puts a window's table."""

    def __init__(self) -> None:
        self.figures: list[Json] = []
        self._numbers: dict[bytes, int] = {}

    def add(self, finding: Finding) -> tuple[int, NDArray[np.int64]]:
        """Return the figure's number, and the window's table in thousandths to save space."""
        table = finding.pair
        assert table is not None
        identity = orjson.dumps([finding.features, table.rows, table.columns, table.reference])
        if identity not in self._numbers:
            self._numbers[identity] = len(self.figures)
            self.figures.append(closeups.pair(finding.features, table))
        return self._numbers[identity], np.rint(np.multiply(table.window, 1000)).astype(np.int64)


def _cells(points: list[Point]) -> dict[str, str]:
    def thousandths(values: list[NDArray[np.float32]]) -> NDArray[np.uint16]:
        return np.nan_to_num(np.rint(np.multiply(values, 1000)), nan=_UNKNOWN).astype(np.uint16)

    flagged = np.array([point.flagged for point in points], np.uint16)
    distance = thousandths([point.distance for point in points]) + _FLAGGED * flagged
    missing = thousandths([point.missing for point in points])
    return {"distance": _typed_array(distance.T), "missing": _typed_array(missing.T)}


def _shares(counts: NDArray[np.float32], room: int) -> Json:
    """Pack one feature's histograms by bin, as quantized differences from each bin's median."""
    roots = np.sqrt(counts / counts.sum(1, keepdims=True).clip(min=1)).T
    middle = np.median(roots, axis=1, keepdims=True) if roots.size else roots[:, :1]
    for steps in _STEPS[0 if 2 * roots.size < room else 1 :]:
        base = np.rint(middle * steps).astype(np.int64)
        data = _typed_array((np.rint(roots * steps).astype(np.int64) - base) % (steps + 1))
        if len(data) <= room:
            break
    return {"steps": steps, "base": base.ravel().tolist(), "data": data}


def _typed_array(numbers: NDArray[np.integer[Any]]) -> str:
    """Pack numbers for a `Uint8Array` if they all fit one, or else for a `Uint16Array`."""
    if numbers.max(initial=0) > 255:
        return _deflate(numbers.astype("<u2").tobytes())
    # These are mostly sampling noise, in which deflate's search for repeats would only cost time.
    return _deflate(numbers.astype(np.uint8).tobytes(), zlib.Z_RLE)


def _deflate(data: bytes, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> str:
    compressor = zlib.compressobj(strategy=strategy)
    return b64encode(compressor.compress(data) + compressor.flush()).decode()


def _to_json(value: Json) -> bytes:
    # orjson writes contiguous arrays itself, and hands over the others.
    return orjson.dumps(value, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)
