"""Boost a mean and a sigma with LightGBM: `python -m examples.boosting`."""

import lightgbm
import numpy as np
from sklearn.datasets import load_diabetes

import fastlik as fl
from examples.datasets import split
from fastlik.boosting import gaussian_objective, mean_and_sigma

SETTINGS = {
    "learning_rate": 0.03,
    "num_leaves": 8,
    "min_data_in_leaf": 10,
    "bagging_fraction": 0.6,
    "bagging_freq": 1,
    "verbosity": -1,
}


def fit_and_predict(
    x: np.ndarray, y: np.ndarray, x_new: np.ndarray, **settings: object
) -> tuple[np.ndarray, np.ndarray]:
    """Return means and sigmas for `x_new`, from a booster that stops on a fifth of the records."""
    data = split(x, y, holdout=0.2)
    objective = gaussian_objective("lightgbm", data.y_train)
    booster = lightgbm.train(
        {"objective": objective, **objective.params, **SETTINGS, **settings},
        lightgbm.Dataset(data.x_train, data.y_train),
        num_boost_round=5000,
        valid_sets=[lightgbm.Dataset(data.x_test, data.y_test)],
        feval=objective.metric,
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return mean_and_sigma(booster.predict(x_new), objective.start)


def main() -> None:
    data = split(*load_diabetes(return_X_y=True))  # Efron, Hastie, Johnstone and Tibshirani
    mean, sigma = fit_and_predict(data.x_train, data.y_train, data.x_test)
    constant = fl.gaussian_nll(data.y_train.mean(), data.y_test, sigma=data.y_train.std())
    print(f"holdout NLL, one Gaussian for all: {constant:.3f}")
    print(f"holdout NLL, boosted: {fl.gaussian_nll(mean, data.y_test, sigma=sigma):.3f}")
    print(f"sigma runs from {sigma.min():.1f} to {sigma.max():.1f}")


if __name__ == "__main__":
    main()
