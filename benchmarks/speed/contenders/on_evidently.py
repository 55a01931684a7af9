"""Evidently: its data drift preset on each window."""

from evidently import DataDefinition, Dataset, Report
from evidently.presets import DataDriftPreset

from benchmarks.speed.contenders.harness import job
from benchmarks.speed.contenders.tables import compete, features, reference, windows

definition = DataDefinition(numerical_columns=job.numeric, categorical_columns=job.categorical)
before = Dataset.from_pandas(reference[features], data_definition=definition)


def measure(table):
    for window in windows(table[features]):
        Report([DataDriftPreset()]).run(Dataset.from_pandas(window, definition), before)


compete(measure)
