"""A likelihood of your own, for counts: `python -m examples.poisson`."""

import numpy as np
from scipy.special import gammaln
from scipy.stats import poisson

import fastlik as fl
from examples.datasets import split
from examples.figures import panels, parse_arguments


class Poisson:
    """The network's one output is the logarithm of the rate."""

    def n_outputs(self, y: np.ndarray) -> int:
        return 1

    def loss_and_grad(self, output: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_rate = output[:, 0]
        rate = np.exp(log_rate)
        return rate - y * log_rate + gammaln(y + 1), (rate - y)[:, None]

    def predict(self, output: np.ndarray) -> np.ndarray:
        return np.exp(output[:, 0])


def true_rate(hour: np.ndarray) -> np.ndarray:
    return 1 + 12 * np.exp(-((hour - 8) ** 2) / 4) + 8 * np.exp(-((hour - 18) ** 2) / 8)


arguments = parse_arguments(__doc__)
rng = np.random.default_rng(0)
hours = rng.uniform(0, 24, 2000)
x_train, y_train, x_test, y_test = split(hours, rng.poisson(true_rate(hours)))

model = fl.MLP(Poisson()).fit(x_train, y_train)
print("holdout log likelihood")
print(f"a constant rate {poisson.logpmf(y_test, y_train.mean()).mean():7.3f}")
print(f"the network     {model.evaluate(x_test, y_test)['log_likelihood']:7.3f}")
print(f"the true rate   {poisson.logpmf(y_test, true_rate(x_test)).mean():7.3f}")

if arguments.figure:
    with panels(arguments.figure) as axes:
        grid = np.linspace(0, 24, 300)
        axes.plot(x_test, y_test, ".", color="silver", label="holdout")
        axes.plot(grid, true_rate(grid), "k--", label="true rate")
        axes.plot(grid, model.predict(grid), label="network")
        axes.set(xlabel="hour", ylabel="count")
        axes.legend()
