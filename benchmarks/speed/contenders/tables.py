"""What the peers that take a table share. They get it in memory, unless the task is to read CSV."""

import pandas as pd

from benchmarks.speed.contenders.harness import job, serve

features = job.numeric + job.categorical
reference = pd.read_parquet(job.reference)


def compete(measure, fit=None):
    """Serve the job's task. `measure` takes a table of whole windows."""
    table = pd.read_parquet(job.analysis).head(job.rows)

    def run():
        if job.task == "fit":
            fit()
            return len(reference)
        measure(pd.read_csv(job.csv, nrows=job.rows) if job.task == "csv" else table)
        return job.rows

    serve({job.task: run})


def windows(table):
    return (table[at : at + job.window_rows] for at in range(0, len(table), job.window_rows))
