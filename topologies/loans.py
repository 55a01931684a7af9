"""One monitor. This is what `streamdrift run loans.yaml` starts."""

from pathlib import Path

from streamdrift.worker import App

app = App(Path(__file__).with_name("loans.yaml"))
