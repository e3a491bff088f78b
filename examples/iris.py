"""Petal length from sepal length, by four models: `python -m examples.iris`."""

import numpy as np

import fastlik as fl
from examples.datasets import load_iris
from examples.figures import panels, parse_arguments

SPLITS = 10
NAMES = [(mean, sigma) for mean in ("quadratic", "network") for sigma in ("sigma", "sigma(x)")]


def features(mean: str, x: np.ndarray) -> np.ndarray:
    return np.hstack([x, x**2]) if mean == "quadratic" else x


def fit(mean: str, sigma: str, x: np.ndarray, y: np.ndarray) -> fl.MLP:
    likelihood = fl.Gaussian(heteroscedastic=sigma == "sigma(x)")
    if mean == "quadratic":  # a linear model, by plain maximum likelihood
        return fl.MLP(likelihood, hidden=()).fit(features(mean, x), y, validation=None)
    return fl.MLP(likelihood).fit(x, y)


arguments = parse_arguments(__doc__)
splits = [load_iris(seed=seed) for seed in range(SPLITS)]
print(f"holdout log likelihood over {SPLITS} splits, with its standard error")
for mean, sigma in NAMES:
    scores = [
        fit(mean, sigma, x, y).log_likelihood(features(mean, x_test), y_test).mean()
        for x, y, x_test, y_test in splits
    ]
    error = np.std(scores, ddof=1) / np.sqrt(SPLITS)
    print(f"{mean + ', ' + sigma:<20}{np.mean(scores):7.3f} +- {error:.3f}")

if arguments.figure:
    x, y, x_test, y_test = splits[0]
    grid = np.linspace(4.2, 8, 200)
    with panels(arguments.figure, len(NAMES), sharey=True) as row:
        for axes, (mean, sigma) in zip(row, NAMES, strict=True):
            model, inputs = fit(mean, sigma, x, y), features(mean, grid[:, None])
            axes.fill_between(grid, *model.predict_interval(inputs), alpha=0.25, label="90%")
            axes.plot(grid, model.predict(inputs))
            axes.plot(x, y, ".", color="grey", label="training")
            axes.plot(x_test, y_test, "k+", label="holdout")
            axes.set(title=f"{mean}, {sigma}", xlabel="sepal length (cm)", ylim=(0, 8))
        row[0].set(ylabel="petal length (cm)")
        row[0].legend()
