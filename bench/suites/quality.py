"""How well the defaults fit real data. The files are not in the repository: pass `--data FOLDER`.

mnist.npz has Keras's layout. Each uci_NAME.npz holds `X`, `y`, and `test_idx`: the test rows of
each standard split.
"""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import fastlik as fl
from bench.case import Call, Case, Score
from bench.models import KINDS, Spec
from bench.suites import suite
from bench.targets import at_most

# Holdout NLL as quoted in arXiv:2405.09536.
DEEP_ENSEMBLES = {"concrete": 3.06, "energy": 1.38, "kin8nm": -1.20, "naval": -5.63}
NGBOOST = {"concrete": 3.04, "energy": 0.60, "kin8nm": -0.49, "naval": -5.34}


def _digits(path: Path, form: str) -> list[np.ndarray]:
    from examples.datasets import load_digits

    arrays = list(load_digits(path))
    if form == "flat floats":
        arrays[::2] = (x.reshape(len(x), -1) / np.float32(255) for x in arrays[::2])
    return arrays


def _digit_scores(_form: str, data: list[np.ndarray]) -> dict[str, Score]:
    models = (fl.MLP(fl.Categorical(), hidden=(256,), seed=seed) for seed in range(3))
    scores = [model.fit(*data[:2]).evaluate(*data[2:]) for model in models]
    right, nll = np.transpose([(1 - s["error_rate"], -s["log_likelihood"]) for s in scores])
    return {
        "Accuracy": Score(right.mean(), f"{right.min():.2%} to {right.max():.2%}"),
        "NLL": Score(nll.mean(), f"{nll.min():.3f} to {nll.max():.3f}"),
    }


@suite()
def mnist(options: Namespace) -> Iterator[Case]:
    """Test accuracy and negative log likelihood with `hidden=(256,)`, over three seeds."""
    for path in options.data.glob("mnist.npz"):
        for form in "uint8 images", "flat floats":
            yield Case(form, partial(_digits, path), scores=_digit_scores)


def _shortest_fit(kind: type, _name: str, data: list[np.ndarray]) -> Call | None:
    x, y, x_test, y_test = data
    for epochs in range(1, 6):
        for rate in 1e-2, 3e-3, 1e-3:
            spec = Spec("fit", (x.shape[1], 256, 10), len(x), batch_size=128, epochs=epochs)
            model = kind(spec, rate)
            model.fit(x, y)
            if np.mean(model.method("predict")(x_test) == y_test) >= 0.975:
                return partial(model.fit, x, y)
    return None


@suite()
def mnist_race(options: Namespace) -> Iterator[Case]:
    """The shortest whole fit that reaches 97.5%, each with the best of three learning rates."""
    contestants = {n: partial(_shortest_fit, kind) for n, kind in KINDS.items() if n != "NumPy"}
    for path in options.data.glob("mnist.npz"):
        yield Case("flat floats", partial(_digits, path), contestants, note="784-256-10 to 97.5%")


def _splits(path: Path, _name: str) -> Iterator[tuple[np.ndarray, ...]]:
    with np.load(path) as arrays:
        x, y, tests = arrays["X"], arrays["y"].ravel(), arrays["test_idx"]
    return ((np.delete(x, test, 0), np.delete(y, test), x[test], y[test]) for test in tests)


def _nll_scores(nlls: list[float], published: float) -> dict[str, Score]:
    mean, error = np.mean(nlls), np.std(nlls, ddof=1) / np.sqrt(len(nlls))
    return {
        "NLL": Score(mean, f"{mean:.2f} +- {error:.2f}"),
        "Worst split": Score(max(nlls), f"{max(nlls):.2f}"),
        "Published": Score(published, f"{published:.2f}"),
    }


def _ensemble_scores(name: str, splits: Iterator) -> dict[str, Score]:
    nlls, covered = [], {"Coverage, constant sigma": [], "Coverage, sigma(x)": []}
    for x, y, x_test, y_test in splits:
        ensemble = fl.Ensemble(fl.MLP(fl.Gaussian(heteroscedastic=True))).fit(x, y)
        nlls.append(-ensemble.log_likelihood(x_test, y_test).mean())
        for varies, hits in zip((False, True), covered.values(), strict=True):
            low, high = fl.MLP(fl.Gaussian(varies)).fit(x, y).predict_interval(x_test, 0.9)
            hits.extend((low <= y_test) & (y_test <= high))
    shares = {
        title: Score(np.mean(hits), f"{np.mean(hits):.1%}") for title, hits in covered.items()
    }
    return _nll_scores(nlls, DEEP_ENSEMBLES.get(name, np.nan)) | shares


def _booster_scores(name: str, splits: Iterator) -> dict[str, Score]:
    from examples.boosting import fit_and_predict

    nlls = []
    for x, y, x_test, y_test in splits:
        mean, sigma = fit_and_predict(x, y, x_test, num_threads=1)
        nlls.append(fl.gaussian_nll(mean, y_test, sigma=sigma))
    return _nll_scores(nlls, NGBOOST.get(name, np.nan))


def _uci_cases(options: Namespace, scores: Callable) -> Iterator[Case]:
    for path in sorted(options.data.glob("uci_*.npz")):
        yield Case(path.stem.removeprefix("uci_"), partial(_splits, path), scores=scores)


@suite()
def uci(options: Namespace) -> Iterator[Case]:
    """An ensemble's holdout NLL, and the coverage of one model's 90% intervals."""
    return _uci_cases(options, _ensemble_scores)


@suite(at_most("NLL over NGBoost's", lambda row: row.score("NLL") - row.score("Published"), 0.05))
def uci_boosting(options: Namespace) -> Iterator[Case]:
    """The holdout NLL of LightGBM with our Gaussian objective."""
    return _uci_cases(options, _booster_scores)
