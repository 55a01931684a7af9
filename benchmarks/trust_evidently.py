"""Scores windows of embeddings by each of Evidently's methods. It runs in Evidently's environment.

`python -m benchmarks.trust_evidently JOB.npz` prints, as JSON, each method's scores and its CPU
seconds for one window.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
from evidently.legacy.metrics.data_drift import embedding_drift_methods as methods
from threadpoolctl import threadpool_limits

COMPONENTS = 50
SLOW = {"model": 6, "ratio, Wasserstein": 6}  # These score only every sixth window.
METHODS = {
    "distance, Euclidean": methods.distance("euclidean"),
    "distance, cosine": methods.distance("cosine"),
    "distance, city block": methods.distance("cityblock"),
    "model": methods.model(),
    "ratio, Wasserstein": methods.ratio(),
}


def main(path):
    job = dict(np.load(path))
    tables = pd.DataFrame(job["reference"]), pd.DataFrame(job["rows"])
    # `pca_components` would fit the same components again for each window.
    reduced = methods.get_pca_df(*tables, COMPONENTS)
    found = {}
    for suffix, (reference, rows) in (("", tables), (f", PCA {COMPONENTS}", reduced)):
        reference, rows = reference.rename(columns=str), rows.rename(columns=str)
        for name, method in METHODS.items():
            start = time.process_time()
            # The model method adds a column to the tables that it is given.
            scores = [
                float(method(rows.iloc[window].copy(), reference.copy(deep=False))[0])
                for window in job["windows"][:: SLOW.get(name, 1)]
            ]
            found[name + suffix] = scores, (time.process_time() - start) / len(scores)
    print(json.dumps(found))


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1])
