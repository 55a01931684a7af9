"""NannyML's side of `benchmarks.trust`, which runs this in NannyML's own environment.

Each line of input is a job in JSON, for `judge` or `follow`, and each line of output is its answer.
A method has one test, or one for each feature.
"""

import json
import sys
import warnings
from functools import cache

import nannyml as nml
import pandas as pd
from nannyml.drift.multivariate.domain_classifier.calculator import DEFAULT_LGBM_HYPERPARAMS
from nannyml.thresholds import StandardDeviationThreshold

warnings.simplefilter("ignore")

# Neither setting changes a prediction. LightGBM's log would mix with the answers.
QUIET_LIGHTGBM = DEFAULT_LGBM_HYPERPARAMS | {"n_jobs": 1, "verbose": -1}


@cache
def fit_quick_methods(path, rows):
    reference = pd.read_parquet(path)
    features = list(reference.columns)
    joint = nml.DataReconstructionDriftCalculator(features, chunk_size=rows)
    univariate = nml.UnivariateDriftCalculator(
        features,
        continuous_methods=["jensen_shannon", "kolmogorov_smirnov", "wasserstein"],
        categorical_methods=["jensen_shannon"],
        chunk_size=rows,
    )
    return joint.fit(reference), univariate.fit(reference)


@cache
def fit_classifier(path, rows):
    reference = pd.read_parquet(path)
    features = list(reference.columns)
    classifier = nml.DomainClassifierCalculator(
        features, chunk_size=rows, hyperparameters=QUIET_LIGHTGBM
    )
    return classifier.fit(reference)


def calculate(calculator, analysis):
    return calculator.calculate(analysis).filter(period="analysis").to_df()


def alerting_share(results, method):
    columns = [column for column in results.columns if column[-2:] == (method, "alert")]
    return results[columns].fillna(False).astype(float).mean(axis=1).tolist()


def judge(reference, analysis, rows, classified):
    """Say, for every method and window, what share of the method's tests alerted."""
    windows = pd.read_parquet(analysis)
    joint, univariate = (calculate(each, windows) for each in fit_quick_methods(reference, rows))
    shares = {"pca": alerting_share(joint, "reconstruction_error")}
    for method in ("jensen_shannon", "kolmogorov_smirnov", "wasserstein"):
        shares[method] = alerting_share(univariate, method)
    if classified:
        classifier = fit_classifier(reference, rows)
        results = calculate(classifier, windows.head(classified * rows))
        shares["classifier"] = alerting_share(results, "domain_classifier_auroc")
        # Its default limits are 0.45 and 0.65. A limit learned from the reference is far keener.
        auc = "domain_classifier_auroc", "value"
        usual = classifier.result.filter(period="reference").to_df()[auc]
        _, upper = StandardDeviationThreshold().thresholds(usual)
        shares["classifier_3_sigma"] = (results[auc] > upper).astype(float).tolist()
    return shares


def read_as_days(path):
    """Make each numbered window a day, by which NannyML can cut chunks of unequal sizes."""
    frame = pd.read_parquet(path)
    return frame.assign(window=pd.to_datetime(frame["window"], unit="D"))


def follow(reference, analysis, classifier):
    """Give, for every method and window, each test's value and alert."""
    reference, analysis = map(read_as_days, (reference, analysis))
    features = list(reference.columns.drop("window"))
    cut = {"timestamp_column_name": "window", "chunk_period": "D"}
    if classifier:
        trees = nml.DomainClassifierCalculator(features, hyperparameters=QUIET_LIGHTGBM, **cut)
        methods = {"NannyML, domain classifier": trees}
    else:
        methods = {
            "NannyML, PCA": nml.DataReconstructionDriftCalculator(features, **cut),
            "NannyML, Jensen-Shannon": nml.UnivariateDriftCalculator(features, **cut),
        }
    answers = {}
    for method, calculator in methods.items():
        results = calculate(calculator.fit(reference), analysis)
        values, alerts = (results.xs(each, axis=1, level=-1) for each in ("value", "alert"))
        if values.shape[1] > 1:
            values, alerts = values[features], alerts[features]
        answers[method] = values.to_numpy(float).tolist(), alerts.eq(True).to_numpy().tolist()
    return answers


for line in sys.stdin:
    task, job = json.loads(line)
    print(json.dumps({"judge": judge, "follow": follow}[task](**job)), flush=True)
