"""What an earlier release stored still opens.

Never rewrite an archive here. When a format changes, add one by running this module.
"""

import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson
import pytest

from streamdrift.engine import Evaluator, Summarizer
from streamdrift.engine.messages import FORMAT_VERSION as CHECKPOINT_VERSION
from streamdrift.records.batch import Batch
from streamdrift.records.events import to_json
from streamdrift.reference import Reference
from streamdrift.reference.fitting import fit
from streamdrift.reference.storage import FORMAT_VERSION as REFERENCE_VERSION
from tests.driver import Driver, make_monitor, minute, rows

HERE = Path(__file__).parent
CURRENT = HERE / f"reference-{REFERENCE_VERSION}-checkpoint-{CHECKPOINT_VERSION}.zip"


def test_the_current_formats_have_an_archive():
    assert CURRENT.exists()


@pytest.mark.parametrize("path", sorted(HERE.glob("*.zip")), ids=lambda path: path.stem)
def test_a_stored_monitor_goes_on_where_it_stopped(path, tmp_path):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path)
    stored = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    expected = orjson.loads(stored["expected"])
    reference = Reference.load(tmp_path / "reference")
    assert reference.hash == expected["reference"]

    driver = Driver(partitions=2, reference=reference)
    settings = driver.monitor, reference
    driver.log = [stored[f"message-{at}"] for at in range(expected["messages"])]
    driver.tasks = [Summarizer.restore(*settings, stored[f"partition-{at}"]) for at in range(2)]
    driver.evaluator = Evaluator(*settings, driver, stored["evaluator"])
    finish(driver)

    assert [each.window.rows for each in driver.results[:2]] == [8_600, 8_000]
    assert driver.results[0].features["x"].mean == pytest.approx(expected["mean"], abs=1e-6)
    assert [(a.incident, a.state) for a in driver.alerts()] == [(expected["incident"], "resolved")]


def finish(driver):
    for partition in range(2):
        driver.feed(Batch.concat([minute(index, 4_000) for index in range(2, 6)]), partition)


def write_archive():
    """Stop with an alert firing, a summary on the shelf, and a summary and rows in open windows."""
    reference = fit(make_monitor(), rows(np.arange(-1_800, 0)))
    driver = Driver(partitions=2, reference=reference)
    driver.feed(Batch.concat([minute(-1, 600, shift=3), minute(0, 600, shift=3)]), 1)
    driver.feed(Batch.concat([minute(i, 8_000, shift=3) for i in (-1, 0, 1)]), 0)
    files = {f"partition-{at}": task.snapshot() for at, task in enumerate(driver.tasks)}
    files |= {f"message-{at}": message for at, message in enumerate(driver.log)}
    files["evaluator"] = driver.evaluator.snapshot()
    expected = {"reference": reference.hash, "messages": len(driver.log)}
    expected["incident"] = driver.alerts()[0].incident
    finish(driver)
    files["expected"] = to_json(expected | {"mean": driver.results[1].features["x"].mean})
    with TemporaryDirectory() as folder:
        reference.save(Path(folder, "reference"))
        files["reference"] = Path(folder, "reference").read_bytes()
    with zipfile.ZipFile(CURRENT, "x", zipfile.ZIP_LZMA) as archive:
        for name, data in files.items():
            archive.writestr(name, data)


if __name__ == "__main__":
    write_archive()
