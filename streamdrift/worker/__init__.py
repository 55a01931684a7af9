"""The Faust worker. `App` is all that a topology needs."""

import os

# Batches are too small to gain from thread pools, whose idle threads spin. Workers scale as
# processes. These libraries read their settings when they are first imported.
for _pool in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(_pool, "1")

from streamdrift.worker.app import App  # noqa: E402

__all__ = ["App"]
