"""The reference file's schema: old files open whole, and arrays of a wrong form are refused."""

import lzma
from dataclasses import fields, make_dataclass
from pathlib import Path

import numpy as np
import pytest

from streamdrift.config.base import HOUR
from streamdrift.errors import InputError
from streamdrift.evaluation import WindowEvaluator
from streamdrift.records.packing import pack, unpack
from streamdrift.reference import Reference, codec, format
from tests.reference.forging import HASH_LENGTH, HEAD, sealed
from tests.watching import Watch, to_batch, to_monitor

pytestmark = pytest.mark.filterwarnings("error")

# Release 0.1.0 fitted this on `events(0, 72)`, in windows of an hour and with `BLOCKS`.
RELEASED = lzma.decompress((Path(__file__).parents[1] / "stored/every-record.xz").read_bytes())
BLOCKS = {"reconstruction": {"encoding": "standard"}}


def events(first, hours, shift=0.0):
    """Rows whose reference has every kind of record: seasons, segments and a target model."""
    rng = np.random.default_rng(first)
    time = first * HOUR + np.arange(hours * 60) * (HOUR // 60)
    x = rng.normal(shift + np.cos(time / HOUR * np.pi / 12))
    return {
        "x": x.round(1),
        "y": rng.normal(x).round(1),
        "kind": rng.choice(["a", "b"], len(time)),
        "segment": np.full(len(time), "web"),
        "label": 1.0 * (rng.normal(x) > 0),
        "time": time,
    }


def body_of(file):
    return file[len(HEAD) + HASH_LENGTH :]


def load(body, folder):
    (folder / "reference").write_bytes(sealed(body))
    return Reference.load(folder / "reference")


@pytest.fixture(scope="module")
def fitted():
    columns = events(0, 72)
    score = 1 / (1 + np.exp(-3 * columns["x"]))
    return Watch(columns | {"score": score, "prediction": score.round()}, "1h", **BLOCKS).reference


def test_the_releases_file_opens_with_its_hash_and_judges(tmp_path):
    reference = load(body_of(RELEASED), tmp_path)
    assert reference.hash.encode() == RELEASED[len(HEAD) :][:HASH_LENGTH]
    evaluator = WindowEvaluator(reference, to_monitor(events(0, 1), "1h", **BLOCKS))
    summaries = [reference.summarize(to_batch(events(72, 1, shift))) for shift in (0, 3)]
    (calm, _), (shifted, _) = evaluator.assess_many(summaries, [72 * HOUR] * 2)
    assert calm.status == "ok" and "against its usual for the time" in shifted.findings[0].message


def test_the_releases_file_keeps_its_tests_and_says_that_a_refit_brings_more(tmp_path):
    reference, monitor = load(body_of(RELEASED), tmp_path), to_monitor(events(0, 1), "1h", **BLOCKS)
    assert reference.baseline.calibration.budgets == (0.5, 0.5)
    summaries = [reference.summarize(to_batch(events(72 + at, 1, 9 * (at > 5)))) for at in range(7)]
    evaluator = WindowEvaluator(reference, monitor)
    ((last, _),) = evaluator.assess_many(summaries[6:], [None], [evaluator.trace(summaries[:6])])
    assert last.status == "drift" and "step" not in {each.kind for each in last.findings}
    assert "Fit it again" in reference.advice(monitor)


def test_the_schema_loses_nothing_of_the_releases_file():
    file, arrays = codec.decode(format.File, body_of(RELEASED))
    header, written = unpack(codec.encode(codec.build(file, arrays, {})))
    assert header == unpack(body_of(RELEASED))[0]
    np.testing.assert_equal(written, dict(arrays))


def test_renaming_classes_and_fields_changes_no_byte(fitted, monkeypatch):
    for record in codec.Record.__subclasses__():
        if record.model is not None:
            assert len(fields(record.model)) == len(record.__struct_fields__)
            names = [f"renamed_{each.name}" for each in fields(record.model)]
            monkeypatch.setattr(record, "model", make_dataclass("Renamed", names))
    renamed = codec.build(*codec.decode(format.File, fitted._body), {})
    assert renamed.yardstick.renamed_whole.renamed_means.ndim == 1
    assert codec.encode(renamed) == fitted._body


def test_any_array_of_another_shape_or_type_is_refused(fitted, tmp_path):
    header, arrays = unpack(fitted._body)
    for name, array in arrays.items():
        other_type = np.zeros(array.shape, np.int64 if array.dtype.kind == "f" else np.float64)
        longer = np.concatenate([array, np.zeros((*array.shape[:-1], 1), array.dtype)], axis=-1)
        for wrong in (other_type, array[None], longer):
            with pytest.raises(InputError, match="of another format"):
                load(pack(header, arrays | {name: wrong}), tmp_path)


@pytest.mark.parametrize("detectors", [["location"], [*format.FIRST_DETECTORS, "unknown"]])
def test_detectors_that_do_not_match_the_tests_are_refused(fitted, tmp_path, detectors):
    header, arrays = unpack(fitted._body)
    with pytest.raises(InputError, match="of another format"):
        load(pack(header | {"detectors": detectors}, arrays), tmp_path)
