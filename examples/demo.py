"""Three maximum-likelihood fits on real data: `python -m examples.demo [path/to/mnist.npz]`.

The first two go through scipy.optimize.minimize, once with fastlik's loss and once with NumPy's.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from threadpoolctl import threadpool_limits

import fastlik as fl
from examples.datasets import Split, load_digits, load_iris
from fastlik.__main__ import numpy_cross_entropy_and_grad, numpy_gaussian_nll_and_grad


def pixels(images: np.ndarray, brightest: int) -> np.ndarray:
    """Return one row per image: its pixels from 0 to 1, then a 1 for the intercept."""
    rows = np.ones((len(images), images[0].size + 1), np.float32)
    np.divide(images.reshape(len(images), -1), np.float32(brightest), out=rows[:, :-1])
    return rows


def fit_softmax(x: np.ndarray, labels: np.ndarray, loss_and_grad: Callable) -> OptimizeResult:
    """Fit logits `x @ w`, with a standard normal prior on each weight."""
    decay = 1 / len(x)

    def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
        loss, d_logits = loss_and_grad(x @ w.reshape(-1, 10).astype(np.float32), labels)
        return loss + decay / 2 * np.square(w).sum(), (d_logits.T @ x).T.ravel() + decay * w

    start = np.zeros(x.shape[1] * 10)
    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 60})


def fit_gaussian(x: np.ndarray, y: np.ndarray, loss_and_grad: Callable) -> OptimizeResult:
    """Fit `y ~ N(x @ w, sigma^2)`. The parameters are `w`, then `log(sigma)`."""

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_sigma = np.full_like(y, parameters[-1])
        loss, d_mean, d_log_sigma = loss_and_grad(x @ parameters[:-1], y, log_sigma=log_sigma)
        return loss, np.append(x.T @ d_mean, d_log_sigma.sum())

    return minimize(objective, np.zeros(x.shape[1] + 1), jac=True, options={"gtol": 1e-6})


def timed_fit(name: str, fit: Callable, loss_and_grad: Callable) -> np.ndarray:
    """Print how long `fit` takes with this loss, and return the fitted parameters."""
    in_loss = []

    def clocked(*args: object, **kwargs: object) -> tuple:
        start = time.perf_counter()
        result = loss_and_grad(*args, **kwargs)
        in_loss.append(time.perf_counter() - start)
        return result

    # NumPy and SciPy each bring a BLAS, and the idle threads of one slow the other down.
    with threadpool_limits(1, "blas"):
        start = time.perf_counter()
        result = fit(clocked)
        total = time.perf_counter() - start
    print(
        f"  {name + ':':<9}{total * 1e3:7.1f} ms, of which {sum(in_loss) * 1e3:6.2f} ms in "
        f"{result.nfev} calls of the loss; objective {result.fun:.4f}"
    )
    return result.x


def show_softmax_regression(digits: Split) -> None:
    print(f"\nSoftmax regression on {len(digits.x_train):,} handwritten digits")
    x_train, x_test = (pixels(x, digits.x_train.max()) for x in (digits.x_train, digits.x_test))
    fit = partial(fit_softmax, x_train, digits.y_train)
    w = timed_fit("fastlik", fit, fl.cross_entropy_and_grad)
    timed_fit("NumPy", fit, numpy_cross_entropy_and_grad)
    logits = x_test @ w.reshape(-1, 10)
    error_rate = np.mean(logits.argmax(axis=1) != digits.y_test)
    log_likelihood = -fl.cross_entropy(logits, digits.y_test)
    print(f"  holdout log likelihood {log_likelihood:.4f}, error rate {error_rate:.2%}")


def show_iris(iris: Split) -> None:
    print("\nIris: petal length ~ a + b sepal length + c sepal length^2 + N(0, sigma^2)")
    x_train, x_test = (x ** np.arange(3) for x in (iris.x_train, iris.x_test))
    fit = partial(fit_gaussian, x_train, iris.y_train)
    parameters = timed_fit("fastlik", fit, fl.gaussian_nll_and_grad)
    timed_fit("NumPy", fit, numpy_gaussian_nll_and_grad)
    w, sigma = parameters[:-1], np.exp(parameters[-1])
    exact_w, (squared_error,), *_ = np.linalg.lstsq(x_train, iris.y_train, rcond=None)
    exact_sigma = np.sqrt(squared_error / len(x_train))
    for name, values in ("fitted:", (*w, sigma)), ("least squares:", (*exact_w, exact_sigma)):
        print("  {:<15}a = {:.4f}, b = {:.4f}, c = {:.4f}, sigma = {:.4f}".format(name, *values))
    print(f"  holdout log likelihood {-fl.gaussian_nll(x_test @ w, iris.y_test, sigma=sigma):.4f}")


def show_network(digits: Split) -> None:
    print("\nA network with 256 hidden units on the same digits")
    start = time.perf_counter()
    model = fl.MLP(fl.Categorical(), hidden=(256,)).fit(digits.x_train, digits.y_train)
    print(f"  trained in {time.perf_counter() - start:.2f} s")
    score = model.evaluate(digits.x_test, digits.y_test)
    print(
        "  holdout log likelihood {log_likelihood:.4f}, error rate {error_rate:.2%}".format(**score)
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m examples.demo", description=__doc__)
    parser.add_argument("mnist", nargs="?", help="without it, scikit-learn's 8 x 8 digits")
    digits = load_digits(parser.parse_args().mnist)
    print("fastlik {version}: instruction set {isa}, {threads} threads".format(**fl.info()))
    show_softmax_regression(digits)
    show_iris(load_iris())
    show_network(digits)


if __name__ == "__main__":
    main()
