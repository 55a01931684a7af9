"""NannyML: PCA reconstruction error and five univariate methods, without performance estimates."""

import warnings

import nannyml as nml

from benchmarks.speed.contenders.harness import job
from benchmarks.speed.contenders.tables import compete, features, reference

warnings.simplefilter("ignore")
calculators = []


def fit():
    joint = nml.DataReconstructionDriftCalculator(features, chunk_size=job.window_rows)
    univariate = nml.UnivariateDriftCalculator(
        features,
        treat_as_categorical=job.categorical,
        continuous_methods=["jensen_shannon", "kolmogorov_smirnov", "wasserstein"],
        categorical_methods=["jensen_shannon", "chi2"],
        chunk_size=job.window_rows,
    )
    calculators[:] = joint.fit(reference), univariate.fit(reference)


def measure(table):
    for calculator in calculators:
        fitted = calculator.result
        calculator.calculate(table)
        calculator.result = fitted  # Results pile up otherwise, and would slow the next run.


if job.task != "fit":
    fit()
compete(measure, fit)
