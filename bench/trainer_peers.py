"""The same ReLU classifier, trained with Adam, in fastlik and in each peer's fastest form."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

import fastlik as fl


class Contestant(Protocol):
    def __init__(self, widths: Sequence[int], batch_size: int, rate: float = 1e-3) -> None: ...

    def fit(self, x: np.ndarray, y: np.ndarray, epochs: int) -> None:
        """Start afresh, and make `epochs` shuffled passes."""

    def predict_proba(self, x: np.ndarray) -> np.ndarray: ...


class Fastlik:
    def __init__(self, widths: Sequence[int], batch_size: int, rate: float = 1e-3) -> None:
        self.model = fl.MLP(fl.Categorical(), hidden=widths[1:-1])
        self.batch_size, self.rate = batch_size, rate
        self.predict_proba = self.model.predict_proba

    def fit(self, x: np.ndarray, y: np.ndarray, epochs: int) -> None:
        self.model.fit(
            x,
            y,
            epochs=epochs,
            batch_size=self.batch_size,
            learning_rate=self.rate,
            validation=None,
            progress=False,
        )


class Jax:
    """A whole epoch is one compiled `lax.scan`."""

    def __init__(self, widths: Sequence[int], batch_size: int, rate: float = 1e-3) -> None:
        import jax
        import jax.numpy as jnp

        def logits(layers: Any, x: Any) -> Any:
            for w, b in layers[:-1]:
                x = jax.nn.relu(x @ w + b)
            return x @ layers[-1][0] + layers[-1][1]

        def loss(layers: Any, x: Any, y: Any) -> Any:
            log_p = jax.nn.log_softmax(logits(layers, x))
            return -jnp.take_along_axis(log_p, y[:, None], axis=1).mean()

        def epoch(state: Any, x: Any, y: Any, batches: Any) -> Any:
            def step(state: Any, rows: Any) -> Any:
                layers, m, v, t = state
                value, g = jax.value_and_grad(loss)(layers, x[rows], y[rows])
                m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
                v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
                corrected = rate * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
                layers = jax.tree.map(
                    lambda w, m, v: w - corrected * m / (jnp.sqrt(v) + 1e-8), layers, m, v
                )
                return (layers, m, v, t + 1), value

            return jax.lax.scan(step, state, batches)

        self.jax, self.widths, self.batch_size = jax, widths, batch_size
        self.epoch = jax.jit(epoch, donate_argnums=0)
        self.forward = jax.jit(lambda layers, x: jax.nn.softmax(logits(layers, x)))

    def fit(self, x: np.ndarray, y: np.ndarray, epochs: int) -> None:
        jax, rng = self.jax, np.random.default_rng(0)
        layers = [
            ((rng.random((i, o), "f") - 0.5) * (24 / (i + o)) ** 0.5, np.zeros(o, "f"))
            for i, o in pairwise(self.widths)
        ]
        m, v = (jax.tree.map(np.zeros_like, layers) for _ in range(2))
        state, x, y = jax.device_put(((layers, m, v, np.float32(1)), x, y.astype(np.int32)))
        whole = len(x) - len(x) % self.batch_size
        for _ in range(epochs):
            batches = rng.permutation(len(x))[:whole].astype(np.int32).reshape(-1, self.batch_size)
            state, _ = self.epoch(state, x, y, batches)
        self.layers = jax.block_until_ready(state[0])

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.forward(self.layers, x))


class PyTorch:
    """Fused Adam, and batches indexed straight from one tensor."""

    def __init__(self, widths: Sequence[int], batch_size: int, rate: float = 1e-3) -> None:
        import torch

        self.torch, self.widths, self.batch_size, self.rate = torch, widths, batch_size, rate

    def fit(self, x: np.ndarray, y: np.ndarray, epochs: int) -> None:
        torch, nn = self.torch, self.torch.nn
        torch.manual_seed(0)
        layers = [part for pair in pairwise(self.widths) for part in (nn.Linear(*pair), nn.ReLU())]
        self.network = nn.Sequential(*layers[:-1])
        adam = torch.optim.Adam(self.network.parameters(), self.rate, fused=True)
        inputs, labels = torch.from_numpy(x), torch.from_numpy(y).long()
        for _ in range(epochs):
            for rows in torch.randperm(len(x)).split(self.batch_size):
                adam.zero_grad()
                nn.functional.cross_entropy(self.network(inputs[rows]), labels[rows]).backward()
                adam.step()

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        with self.torch.inference_mode():
            return self.network(self.torch.from_numpy(x)).softmax(1).numpy()


class ScikitLearn:
    def __init__(self, widths: Sequence[int], batch_size: int, rate: float = 1e-3) -> None:
        from sklearn.neural_network import MLPClassifier

        self.model = MLPClassifier(
            widths[1:-1],
            alpha=0,
            batch_size=batch_size,
            learning_rate_init=rate,
            n_iter_no_change=10**9,
            random_state=0,
        )
        self.predict_proba = self.model.predict_proba

    def fit(self, x: np.ndarray, y: np.ndarray, epochs: int) -> None:
        with warnings.catch_warnings(action="ignore"):  # that it has not converged
            self.model.set_params(max_iter=epochs).fit(x, y)


PEERS = {
    "JAX": ("jax", Jax),
    "PyTorch": ("torch", PyTorch),
    "scikit-learn": ("sklearn", ScikitLearn),
}


def installed() -> dict[str, type[Contestant]]:
    peers = {name: peer for name, (module, peer) in PEERS.items() if find_spec(module)}
    return {"fastlik": Fastlik, **peers}
