"""NannyML's side of `benchmarks.trust`, which runs this in NannyML's own environment.

The argument is a JSON file of jobs. For each, this prints a line of JSON: which windows the PCA
reconstruction error alerts on, and which any feature's Jensen-Shannon distance does. All settings
are NannyML's defaults.
"""

import json
import sys
import warnings
from pathlib import Path

import nannyml as nml
import pandas as pd

warnings.simplefilter("ignore")


def alerts(calculator, reference, analysis):
    results = calculator.fit(reference).calculate(analysis).filter(period="analysis").to_df()
    columns = [column for column in results.columns if column[-1] == "alert"]
    return results[columns].fillna(False).any(axis=1).tolist()


for job in json.loads(Path(sys.argv[1]).read_text()):
    frames = [pd.read_parquet(job[period]) for period in ("reference", "analysis")]
    features, rows = list(frames[0].columns), job["rows"]
    joint = nml.DataReconstructionDriftCalculator(features, chunk_size=rows)
    univariate = nml.UnivariateDriftCalculator(features, chunk_size=rows)
    print(json.dumps([alerts(calculator, *frames) for calculator in (joint, univariate)]))
