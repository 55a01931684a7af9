"""NannyML's side of `benchmarks.trust_tasks`, which runs this in NannyML's own environment.

For each setting it prints the estimates of every window, and the CPU seconds that they took.
"""

import json
import sys
import time
import warnings

import nannyml as nml
import pandas as pd

warnings.simplefilter("ignore")
pd.set_option("future.infer_string", False)  # DLE does not take pandas' own string type.

task, numeric, categorical, metrics, rows, paths = json.loads(sys.argv[1])
reference, *streams = (
    frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), object))
    for frame in map(pd.read_parquet, paths)
)
features = numeric + categorical
shared = {"y_pred": "y_pred", "y_true": "y_true", "metrics": metrics, "chunk_size": rows}


def estimators():
    if task == "multiclass":
        scores = {name[2:]: name for name in reference.columns if name.startswith("p_")}
        kind = "classification_multiclass"
        return {"default": nml.CBPE(y_pred_proba=scores, problem_type=kind, **shared)}
    quiet = {"n_jobs": 1, "verbose": -1}
    # Losses are noisy, so smaller trees with larger leaves often do better than the default.
    smooth = {"num_leaves": 8, "min_child_samples": 200}
    return {
        "default": nml.DLE(features, hyperparameters=quiet, **shared),
        "smooth": nml.DLE(features, hyperparameters=quiet | smooth, **shared),
    }


def timed(step, *arguments):
    started = time.process_time()
    return step(*arguments), time.process_time() - started


def backtest(calculator, step):
    """Return each stream's table, and the seconds. Results would pile up unless they are reset."""
    fitted, tables, seconds = calculator.result, [], 0
    for stream in streams:
        result, took = timed(getattr(calculator, step), stream)
        tables.append(result.filter(period="analysis").to_df())
        calculator.result, seconds = fitted, seconds + took
    return tables, seconds


found = {}
for name, estimator in estimators().items():
    fit = timed(estimator.fit, reference)[1]
    tables, seconds = backtest(estimator, "estimate")
    estimates = [{each: table[each, "value"].tolist() for each in metrics} for table in tables]
    found[name] = {"fit": fit, "backtest": seconds, "estimates": estimates}

# A backtest of streamdrift also tests the features, which NannyML does with these.
calculators = (
    nml.DataReconstructionDriftCalculator(features, chunk_size=rows),
    nml.UnivariateDriftCalculator(
        features,
        treat_as_categorical=categorical,
        continuous_methods=["jensen_shannon", "kolmogorov_smirnov", "wasserstein"],
        categorical_methods=["jensen_shannon", "chi2"],
        chunk_size=rows,
    ),
)
found["default"]["drift"] = sum(backtest(c.fit(reference), "calculate")[1] for c in calculators)
print(json.dumps(found))
