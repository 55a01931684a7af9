"""Follows docs/guides/contributing.md in a copy of the project."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import loans

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/guides/contributing.md").read_text(encoding="utf-8")

USE_BOTH = """
import numpy as np, polars as pl, streamdrift
from streamdrift.worker.metrics import HELP
from tests import loans

old = streamdrift.load("monitor.yaml")
assert "skewness" not in old.reference.baseline.detectors
backtest = old.backtest(loans.analysis())
assert 0 < backtest.results[0].features["income"].euclidean < 0.2
assert "feature_euclidean" in HELP

rng = np.random.default_rng(0)
new = streamdrift.fit(pl.DataFrame({"x": rng.normal(size=60_000)}), rows=2_000)
new.save("new.yaml")
skewed = pl.DataFrame({"x": (rng.gamma(16, size=2_000) - 16) / 4})
(result,) = streamdrift.load("new.yaml").backtest(skewed).results
assert result.findings[0].message == "x is more skewed to the right", result.findings
print(old.reference.hash)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name in ("streamdrift", "tests"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "pyproject.toml", folder)
    new_files = re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.S)
    new_lines = re.findall(r"```diff\n--- (\S+)\n (.*\n)\+(.*\n)```", PAGE)
    assert (len(new_files), len(new_lines)) == (2, 3)
    for path, text in new_files:
        (folder / path).write_text(text, encoding="utf-8")
    for path, anchor, line in new_lines:
        text = (folder / path).read_text(encoding="utf-8")
        assert text.count(anchor) == 1
        (folder / path).write_text(text.replace(anchor, anchor + line), encoding="utf-8")
    return folder


def run(project, *arguments):
    environment = os.environ | {"PYTHONPATH": str(project)}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=project, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_new_distance_and_detector_keep_the_contracts(project):
    suites = [f"tests/{package}/test_contract.py" for package in ("metrics", "detectors")]
    output = run(project, "-m", "pytest", "-v", "-k", "euclidean or skewness", *suites)
    assert re.search(r"euclidean.* PASSED", output) and re.search(r"skewness.* PASSED", output)


def test_both_reach_results_and_an_older_reference_still_works(project, monkeypatch):
    import streamdrift

    monkeypatch.setenv("KAFKA_BOOTSTRAP", "unused")
    before = streamdrift.load(loans.write_project(project) / "monitor.yaml").reference.hash
    assert run(project, "-c", USE_BOTH).strip() == before
