"""The likelihood of held-out rows of real data: the two tables of docs/tuning.md."""

import argparse
import warnings

import numpy as np
import pandas as pd
from defaults import PREDICTORS
from manual import publish
from problems import real

import sparseggm as sg

# Each table's first so many columns, and the number of training rows.
TABLES = {
    "bfi": (25, 200),
    "big5": (120, 300),
    "stocks": (100, 400),
    "arth800": (100, 17),
    "soil": (60, 60),
    "marks": (5, 40),
}
SPLITS = 3


def _gain(estimator: object, X: np.ndarray, n: int) -> float:
    """Over independent variables, for one held-out row."""
    X = (X - X[:n].mean(axis=0)) / X[:n].std(axis=0)
    try:
        precision = estimator.fit(X[:n]).precision_
    except FloatingPointError:
        return np.nan
    S = X[n:].T @ X[n:] / len(X[n:])
    return (np.trace(S) + np.linalg.slogdet(precision)[1] - np.vdot(S, precision)) / 2


def static() -> None:
    gains = {}
    for name, (p, n) in TABLES.items():
        rows = real(name).select_dtypes("number").dropna().iloc[:, :p].to_numpy(float)
        splits = [np.random.default_rng(100 + seed).permutation(rows) for seed in range(SPLITS)]
        gains[f"{name}, {n} × {p}"] = {
            label: np.mean([_gain(estimator, X, n) for X in splits]) for label, estimator in PREDICTORS.items()
        }
    publish("tuning.md", "real", pd.DataFrame(gains).rename_axis("estimator").reset_index())


def _one_step(model: object, table: pd.DataFrame, is_training: pd.Series, is_given: pd.Series) -> float:
    """The mean log-likelihood of a held-out time, given its past."""
    rows, given = table[is_given | ~is_training], table[is_given]
    model.fit(table[is_training])
    n_series = len(given) if model.replicate else 1
    return (model.score(rows) - model.score(given)) * n_series / (len(rows) - len(given))


def courses() -> None:
    cases = {
        "tcell": {"time": "time", "replicate": "replicate", "batch": "experiment"},
        "grunfeld": {"time": "year", "replicate": "firm"},
        "macro": {"time": ["year", "quarter"]},
        "fmri": {"covariates": ["WM", "Vent", "Brain"]},
    }
    scores = {}
    for name, roles in cases.items():
        table = sg.datasets.grunfeld() if name == "grunfeld" else real(name)
        if name == "tcell":  # Its normalisation fixes the last gene, and least squares would have no optimum.
            table = table.iloc[:, :-1]
        if "replicate" in roles:
            series = table.groupby([roles[role] for role in ("batch", "replicate") if role in roles])
            is_training = series.ngroup() % 4 > 0
            is_given = ~is_training & (series.cumcount() == 0)
        else:
            is_given = is_training = pd.Series(np.arange(len(table)) < 0.8 * len(table))
        models = {
            "DynamicGGM": sg.DynamicGGM(**roles),
            "GraphicalVAR": sg.GraphicalVAR(**roles),
            "GraphicalVAR, robust=False": sg.GraphicalVAR(robust=False, **roles),
            "least squares": sg.GraphicalVAR(0.0, **roles),
        }
        scores[name] = {label: _one_step(model, table, is_training, is_given) for label, model in models.items()}
    publish("tuning.md", "courses", pd.DataFrame(scores).rename_axis("estimator").reset_index())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["static", "courses"])
    warnings.simplefilter("ignore")  # GraphicalLassoCV warns on most of these.
    {"static": static, "courses": courses}[parser.parse_args().data]()
