"""Asking NannyML about the windows that `benchmarks.trust` judges, and counting its alerts."""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import environments

QUICK_METHODS = ("pca", "jensen_shannon", "kolmogorov_smirnov", "wasserstein")
CLASSIFIERS = ("classifier", "classifier_3_sigma")
COLUMNS = "PCA | JS | KS | Wasserstein | Classifier | Classifier, 3σ"


class NannyML:
    """A process in NannyML's environment, which fits on each reference once."""

    def __init__(self, process, folder):
        self._process = process
        self._paths = (folder / f"{number}.parquet" for number in count())

    @classmethod
    @contextmanager
    def running(cls):
        command = [environments.python("nannyml"), "-m", "benchmarks.trust_nannyml"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (
            tempfile.TemporaryDirectory() as folder,
            subprocess.Popen(command, env=environments.variables(), **pipes) as process,
        ):
            yield cls(process, Path(folder))

    def share(self, frame):
        """Put a frame where NannyML can read it, and return its path."""
        frame.write_parquet(path := next(self._paths))
        return path

    def judge(self, reference, windows, classified=0):
        """Return, by method, the share of its tests that alert in each window.

        `reference` is a path from `share`, and `windows` are frames of one size. The domain
        classifier takes seconds for a window, so it gets only the first `classified` of them.
        """
        analysis = self.share(pl.concat(windows))
        job = {"reference": str(reference), "analysis": str(analysis), "rows": len(windows[0])}
        answer = self._ask("judge", **job, classified=classified)
        analysis.unlink()
        return answer

    def follow(self, reference, analysis, classifier):
        """Return, by method, its tests' values and alerts in each window.

        The frames number their windows in the column `window`. The methods are the domain
        classifier, or else the two quick defaults.
        """
        paths = {"reference": str(self.share(reference)), "analysis": str(self.share(analysis))}
        return self._ask("follow", **paths, classifier=classifier)

    def _ask(self, task, **job):
        print(json.dumps([task, job]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def percent(share):
    return f"{100 * share:.1f}%"


def pooled(answers, method):
    return np.concatenate([answer.get(method, []) for answer in answers])


def flagged(answers):
    """Return the cells under `COLUMNS`: the windows in which any of a method's tests alerts."""
    quick = (percent(np.mean(pooled(answers, method) > 0)) for method in QUICK_METHODS)
    slow = (pooled(answers, method) for method in CLASSIFIERS)
    return *quick, *(f"{each.sum():.0f} of {len(each)}" if len(each) else "" for each in slow)
