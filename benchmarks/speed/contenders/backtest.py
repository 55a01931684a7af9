"""streamdrift's commands and Python API, in a process that has finished its imports."""

import sys

import streamdrift
from benchmarks.speed.contenders.harness import job, serve
from streamdrift.cli import main


def command(*arguments, rows=job.rows):
    def run():
        sys.argv[1:] = arguments
        try:
            main()
        except SystemExit as end:
            if end.code:
                raise
        return rows

    return run


def notebook():
    import polars as pl

    frame = pl.read_parquet(job.analysis)
    monitor = streamdrift.load(job.monitor)

    def run():
        monitor.backtest(frame).to_df()
        return job.rows

    return run


TASKS = {
    "fit": lambda: command("fit", job.monitor, job.reference, rows=job.reference_rows),
    "parquet": lambda: command("replay", job.monitor, job.analysis, "--json"),
    "csv": lambda: command("replay", job.monitor, job.csv, "--json"),
    "topic": lambda: command("replay", job.monitor, "--json"),
    "report": lambda: command("replay", job.monitor, job.analysis, "--report", job.report),
    "api": notebook,
}
task = TASKS[job.task]()
task()  # Commands import what they need as they go, so the first run includes start-up.
serve({job.task: task})
