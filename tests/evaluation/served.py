"""Rows that a calibrated binary model has served, and ways to break them."""

import numpy as np
from scipy.special import expit


def served(seed, rows, shift=0.0, retrained=0.0, concept=0.0):
    """`retrained` is the noise in another model's log-odds. `concept` adds to the true ones."""
    rng = np.random.default_rng(seed)
    x, y, z = rng.normal(size=(3, rows))
    x += shift
    log_odds = 2 * x - y + 0.5 * x * y
    score = expit(log_odds + retrained * rng.normal(size=rows))
    label = 1.0 * (rng.random(rows) < expit(log_odds + concept))
    return {"x": x, "y": y, "z": z, "score": score, "prediction": score.round(), "label": label}


def without(columns, *names):
    return {name: values for name, values in columns.items() if name not in names}


def joined(*parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def rescored(columns, change):
    """Change the score, and the prediction with it."""
    score = change(columns["score"])
    return columns | {"score": score, "prediction": 1.0 * (score >= 0.5)}


def shuffled(values):
    return np.random.default_rng(0).permutation(values)
