"""The data behind a page's figures, packed so that a long, wide backtest makes a small file."""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from streamdrift.report import closeups
from streamdrift.report.heat_maps import ROW_HEIGHT
from streamdrift.report.page_model import PageModel
from streamdrift.report.style import Json
from streamdrift.report.timeline import Point, Timeline
from streamdrift.report.trends import TrendFigures
from streamdrift.report.window_views import WindowViews

# With plotly's 4.7 MB, this keeps a report under 15 MB.
_MAX_BYTES = 9_500_000

# Histograms are stored as the square roots of their shares, which gives every bin the same sampling
# noise. The roots are quantized to the largest of these numbers of steps that fits the budget. The
# first loses nothing that a figure or a tooltip shows.
_STEPS = (65_535, 255, 180, 127, 90, 63, 45, 31, 22)

# A line through fewer windows than this looks like an empty chart. The close-up has their numbers.
_MIN_TREND_WINDOWS = 3
_HEAT_MAPS = ("features", "segments")
# A rolling baseline changes so often that marks for more changes than this would be clutter.
_MAX_BASELINE_MARKS = 8

# A cell packs a feature's distance or missing rate in thousandths, and whether it was flagged.
_UNKNOWN = 1_023
_FLAGGED = 1_024


def pack(timeline: Timeline, model: PageModel, taken: int = 0) -> Json:
    """Return what `assets/unpack.js` unpacks. The page's text has `taken` so many bytes."""
    points, profile, trends = timeline.points, timeline.reference_profile, TrendFigures(timeline)
    axis, segments = trends.axis, trends.heat_maps.segment_order
    views = WindowViews(timeline, points, segments)
    figures = trends.all()
    if timeline.summary.judged < _MIN_TREND_WINDOWS:
        figures = {name: figure for name, figure in figures.items() if name in _HEAT_MAPS}
    if not any(point.result.reconstruction_error.value for point in points):
        figures.pop("reconstruction", None)  # A single feature is always reconstructed exactly.
    if len(points) >= _MIN_TREND_WINDOWS and (volume := trends.volume()):
        figures["volume"] = volume
    starts, faulty = axis.x - axis.width / 2, model.faulty
    baselines = [point.result.baseline for point in points]
    changes = [at for at in range(1, len(points)) if baselines[at] != baselines[at - 1]]
    overview = {
        "figures": figures,
        "windows": views.windows,
        "pairs": views.pairs,
        "x": axis.x,
        "timed": axis.timed,
        "focus": model.focus,
        "struck": next(iter(model.notes.struck), None),
        "fault": [starts[faulty[0]], starts[faulty[-1]] + axis.width] if faulty else None,
        "baselines": starts[changes if len(changes) <= _MAX_BASELINE_MARKS else []],
        "names": timeline.names,
        "ranking": trends.heat_maps.feature_order,
        "segmentBy": timeline.monitor.input.segment_by,
        "segments": segments,
        "segmentShares": [
            [np.round(shares, 4) for shares in profile.segments.get(name, [])] for name in segments
        ],
        "rowHeight": ROW_HEIGHT,
        "distributions": [
            closeups.distribution(each, np.zeros(len(each.shares)), profile.target)
            for each in timeline.profiles
        ],
    }
    packed = {"overview": _deflate(_to_json(overview)), **_cells(points)}
    room = _MAX_BYTES - taken - sum(map(len, packed.values()))
    total = timeline.bins[-1].stop
    counts = np.array([point.counts for point in points]).reshape(-1, total)
    shares = [_shares(counts[:, at], room * (at.stop - at.start) // total) for at in timeline.bins]
    return {**packed, "shares": shares}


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
    return orjson.dumps(value, default=_to_list, option=orjson.OPT_SERIALIZE_NUMPY)


def _to_list(value: NDArray[Any] | tuple[Any, ...]) -> Any:
    """orjson hands over named tuples, and the arrays that are not contiguous."""
    return list(value) if isinstance(value, tuple) else value.tolist()
