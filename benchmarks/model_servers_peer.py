"""Saves one model for MLServer and for MLflow, and prints its probabilities for some rows.

It runs in the servers' own environment: `python -m benchmarks.model_servers_peer FOLDER ROWS`.
"""

import json
import sys
from pathlib import Path

import joblib
import mlflow.sklearn
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer


def numbers(rows):
    """Return the first two columns of whatever a server made of the request."""
    table = pd.DataFrame(rows).iloc[:, :2]
    return np.ascontiguousarray(table, float)


def main(folder, rows):
    # The servers must import the function by its module's name, which `__main__` is not.
    from benchmarks.model_servers_peer import numbers

    model = make_pipeline(FunctionTransformer(numbers), LogisticRegression())
    model.fit([[20, 3], [30, 4], [40, 1], [50, 0]], [1, 1, 0, 0])
    joblib.dump(model, folder / "model.joblib")
    settings = {"name": "model", "implementation": "mlserver_sklearn.SKLearnModel"}
    settings["parameters"] = {"uri": "model.joblib"}
    (folder / "model-settings.json").write_text(json.dumps(settings))
    mlflow.sklearn.save_model(
        model,
        folder / "mlflow",
        pip_requirements=[],
        serialization_format="cloudpickle",
        pyfunc_predict_fn="predict_proba",
    )
    print(json.dumps(model.predict_proba(rows).tolist()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
