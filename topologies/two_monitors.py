"""Two monitors in one worker. Each has its own reference, topics and consumer groups."""

from pathlib import Path

from streamdrift.worker import App

HERE = Path(__file__).parent

app = App(HERE / "loans.yaml", HERE / "incomes.yaml")
