"""Backtests: the live engine, driven over a file or a range of the topic."""

from streamdrift.replay.backtest import Replay
from streamdrift.replay.source import Source, Span, read_reference_rows

__all__ = ["Replay", "Source", "Span", "read_reference_rows"]
