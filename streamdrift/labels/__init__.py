"""Late labels: joining them to predictions by id, and the performance that they show.

Nothing here does I/O or reads a clock. A backtest drives a `PerformanceTracker`. A worker drives a
`JoinStream`, which adds what it takes to go on after a crash.
"""
