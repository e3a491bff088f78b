"""How well the trainer's defaults fit real data.

python -m bench.trainer_quality mnist path/to/mnist.npz        accuracy and log likelihood
python -m bench.trainer_quality race path/to/mnist.npz         seconds to 97.5%, beside the peers
python -m bench.trainer_quality uci path/to/uci_*.npz          holdout NLL and calibration

A UCI file holds `X`, `y`, and `test_idx`: the test rows of each standard split.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import fastlik as fl
from bench import timing
from bench.trainer_cases import Case
from bench.trainer_peers import Fastlik, peers_for
from examples.datasets import load_digits

# Deep Ensembles (Lakshminarayanan et al. 2017), as quoted in arXiv:2405.09536.
PUBLISHED_NLL = {"concrete": 3.06, "energy": 1.38, "kin8nm": -1.20, "naval": -5.63}


def flat_floats(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1) / np.float32(255)


def mnist(path: Path, seeds: int = 3) -> None:
    x_train, y_train, x_test, y_test = load_digits(path)
    rows = []
    for name, form in ("uint8 images", np.asarray), ("flat floats", flat_floats):
        for seed in range(seeds):
            model = fl.MLP(fl.Categorical(), hidden=(256,), seed=seed).fit(form(x_train), y_train)
            score = model.evaluate(form(x_test), y_test)
            accuracy, nll = 1 - score["error_rate"], -score["log_likelihood"]
            rows.append([name, seed, len(model.history["train"]), f"{accuracy:.2%}", f"{nll:.4f}"])
    print(timing.markdown_table(["Input", "Seed", "Epochs", "Accuracy", "NLL"], rows))


def race(path: Path) -> None:
    """The shortest whole fit that reaches 97.5%: the same network and batch, each given floats."""
    x_train, y_train, x_test, y_test = load_digits(path)
    x_train, x_test = flat_floats(x_train), flat_floats(x_test)
    rows = []
    case = Case("fit", (784, 256, 10), len(x_train), batch_size=128)
    for name, kind in {"fastlik": Fastlik, **peers_for(case)}.items():
        for rate in (1e-3, 3e-3, 1e-2):
            for epochs in range(1, 6):
                model = kind(replace(case, epochs=epochs), rate)
                if name == "JAX":
                    model.fit(x_train, y_train)  # compiles
                timing.settle()
                start = time.perf_counter()
                model.fit(x_train, y_train)
                seconds = time.perf_counter() - start
                accuracy = np.mean(model.method("predict")(x_test) == y_test)
                if accuracy >= 0.975:
                    break
            rows.append([name, rate, epochs, f"{accuracy:.2%}", timing.format_seconds(seconds)])
    print(timing.markdown_table(["", "Learning rate", "Epochs", "Accuracy", "Time"], rows))


def uci_row(path: Path) -> list[str]:
    with np.load(path) as arrays:
        x, y, splits = arrays["X"], arrays["y"].ravel(), arrays["test_idx"]
    nlls, covered = [], {False: [], True: []}
    for test in splits:
        train = np.setdiff1d(np.arange(len(y)), test)
        ensemble = fl.Ensemble(fl.MLP(fl.Gaussian(heteroscedastic=True))).fit(x[train], y[train])
        nlls.append(-ensemble.log_likelihood(x[test], y[test]).mean())
        for heteroscedastic, hits in covered.items():
            model = fl.MLP(fl.Gaussian(heteroscedastic)).fit(x[train], y[train])
            low, high = model.predict_interval(x[test], 0.9)
            hits.extend((low <= y[test]) & (y[test] <= high))
    name = path.stem.removeprefix("uci_")
    return [
        name,
        f"{np.mean(nlls):.2f} +- {np.std(nlls, ddof=1) / np.sqrt(len(nlls)):.2f}",
        f"{max(nlls):.2f}",
        f"{PUBLISHED_NLL[name]:.2f}" if name in PUBLISHED_NLL else "",
        *(f"{np.mean(hits):.1%}" for hits in covered.values()),
    ]


def uci(*paths: Path) -> None:
    header = ["Set", "Ensemble NLL", "Worst split", "Deep Ensembles", "Cover, sigma", "sigma(x)"]
    print(timing.markdown_table(header, map(uci_row, paths)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mnist, race, uci)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("paths", nargs="+", type=Path)
    arguments = parser.parse_args()
    parts[arguments.part](*arguments.paths)
