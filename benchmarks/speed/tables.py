"""Races on a table. Contenders start once, and then take turns, so that start-up is left out."""

from contextlib import ExitStack

from benchmarks.speed.processes import Contender, Cost, Process

BACKTEST = Contender("streamdrift", "backtest")
NANNYML = Contender("NannyML", "on_nannyml", "nannyml", most_values=4e6)
WHYLOGS = Contender("whylogs, profile only", "on_whylogs", "whylogs", most_values=2e6)
EVIDENTLY = Contender("Evidently", "on_evidently", "evidently", most_values=4e5)

# A peer's cost is mostly per window, so a few tell as much as many.
MOST_PEER_WINDOWS = 20


def race(stage, contenders, runs, task="parquet"):
    """Return each contender's median cost over interleaved runs."""
    with ExitStack() as stack:
        starts, processes = {}, {}
        for contender in contenders:
            process = stack.enter_context(Process(contender, _job(stage, contender, task)))
            starts[contender.name] = process.mark().wall - process.launched
            processes[contender.name] = process
        costs = {name: [] for name in processes}
        for _ in range(runs):
            for name, process in processes.items():
                costs[name].append(Cost.between(*process.run(task), starts[name]))
    return {name: Cost.median(each) for name, each in costs.items()}


def _job(stage, contender, task):
    workload = stage.workload
    job = stage.job(task=task, analysis=stage.parquet, csv=stage.csv if task == "csv" else None)
    if contender.ours:
        monitor = stage.fitted
        return job | {"monitor": stage.monitor(topic=stage.topic) if task == "topic" else monitor}
    windows = contender.most_values // (workload.features * workload.window_rows)
    rows = int(min(max(windows, 1), MOST_PEER_WINDOWS)) * workload.window_rows
    return job | {"rows": min(rows, workload.rows)}
