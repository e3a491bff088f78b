"""The same model, trained with Adam, in fastlik and in each peer's fastest form.

Everybody is given the data as the case holds it, and gives NumPy arrays back.
"""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import ndtr

import fastlik as fl
from bench.models.formulas import Formulas, Member
from bench.models.spec import Spec


class Fastlik:
    def __init__(self, spec: Spec, rate: float = 1e-3) -> None:
        self.options = {"epochs": spec.epochs, "batch_size": spec.batch_size, "progress": False}
        self.options |= {"learning_rate": rate, "validation": None}
        design = {"hidden": spec.widths[1:-1], "activation": spec.activation, "dtype": spec.dtype}
        has_labels = spec.likelihood == "categorical"
        if spec.is_estimator:
            from fastlik.sklearn import MLPClassifier, MLPRegressor

            self.model = (MLPClassifier if has_labels else MLPRegressor)(**design, **self.options)
            self.options = {}
            return
        gaussian = fl.Gaussian(heteroscedastic=spec.likelihood == "heteroscedastic")
        self.model = fl.MLP(fl.Categorical() if has_labels else gaussian, **design)
        if spec.members > 1:
            self.model = fl.Ensemble(self.model, spec.members)

    def fit(self, X: Any, y: np.ndarray) -> None:
        self.model.fit(X, y, **self.options)

    def method(self, name: str) -> Callable:
        return getattr(self.model, name)


class Peer:
    """What the array libraries share. `members` are the library's own arrays."""

    formulas: Formulas
    members: list[Member]

    def __init__(self, spec: Spec, rate: float = 1e-3) -> None:
        self.spec, self.rate, self.classes = spec, rate, None

    @staticmethod
    def can_run(spec: Spec) -> bool:
        return not spec.is_estimator

    def own(self, array: np.ndarray) -> Any:
        return array

    def compile(self, name: str) -> Callable:
        """The method of this name, from the members and NumPy arrays to NumPy arrays."""
        return getattr(self.formulas, name)

    def read(self, X: Any) -> np.ndarray:
        return np.asarray(X.values if self.spec.form == "DataFrame" else X, self.spec.dtype)

    def read_y(self, y: np.ndarray) -> np.ndarray:
        if self.spec.likelihood != "categorical":
            return y.astype(self.spec.dtype, copy=False)
        if self.spec.labels == "objects":
            index = {label: i for i, label in enumerate(self.classes)}
            return np.fromiter(map(index.__getitem__, y), np.intp, len(y))
        return y if self.classes is None else np.searchsorted(self.classes, y)

    def start(self, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[Member]]:
        """The data of a fit, and the members' first weights."""
        spec, rng = self.spec, np.random.default_rng(0)
        if spec.labels != "indices":
            self.classes = np.unique(y) if spec.labels == "strings" else np.array(sorted(set(y)))

        def layer(i: int, o: int) -> tuple[np.ndarray, np.ndarray]:
            weights = (rng.random((i, o), spec.dtype) - 0.5) * (24 / (i + o)) ** 0.5
            return weights, np.zeros(o, spec.dtype)

        members = [
            ([layer(*pair) for pair in pairwise(spec.widths)], np.zeros(spec.targets, spec.dtype))
            for _ in range(spec.members)
        ]
        return np.ascontiguousarray(self.read(X)), self.read_y(y), members

    def adopt(self, model: Any, X: Any, y: np.ndarray) -> None:
        """Become a copy of a fastlik model that was fitted to `X` and `y`."""

        def own(array: np.ndarray) -> Any:
            return self.own(np.ascontiguousarray(array, self.spec.dtype))

        has_sigma = self.spec.likelihood == "gaussian"
        self.classes = None if self.spec.labels == "indices" else model.classes
        self.members = [
            (
                [(own(w), own(b)) for w, b in member.weights],
                own(np.log(member.predict_sigma(X[:1])[0])) if has_sigma else None,
            )
            for member in getattr(model, "members", [model])
        ]

    def method(self, name: str) -> Callable:
        function = partial(self.compile(name), self.members)
        if name == "predict" and self.classes is not None:
            return lambda X: self.classes[function(self.read(X))]
        if name in ("log_likelihood", "input_gradient"):
            return lambda X, y: function(self.read(X), self.read_y(y))
        return lambda X: function(self.read(X))


class NumPy(Peer):
    """In place where it can be. Its `fit` is scikit-learn's."""

    def __init__(self, spec: Spec, rate: float = 1e-3) -> None:
        super().__init__(spec, rate)

        def affine(x: np.ndarray, w: np.ndarray, b: np.ndarray) -> np.ndarray:
            product = x @ w
            return np.add(product, b, out=product)

        def activate(x: np.ndarray) -> np.ndarray:
            return np.maximum(x, 0, out=x) if spec.activation == "relu" else np.tanh(x, out=x)

        def softmax(x: np.ndarray) -> np.ndarray:
            x -= x.max(1, keepdims=True)
            return np.divide(np.exp(x, out=x), x.sum(1, keepdims=True), out=x)

        def cross_entropy(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            x -= x.max(1, keepdims=True)
            picked = x[np.arange(len(y)), y]
            return np.log(np.exp(x, out=x).sum(1)) - picked

        self.formulas = Formulas(spec, np, affine, activate, softmax, cross_entropy, ndtr)

    @staticmethod
    def can_run(spec: Spec) -> bool:
        return not spec.is_estimator and spec.method not in ("fit", "input_gradient")


class Jax(Peer):
    """Each method is one compiled program, and so is an epoch of all the members."""

    def __init__(self, spec: Spec, rate: float = 1e-3) -> None:
        from bench.kernels.with_jax import jax, jnp  # with its settings

        super().__init__(spec, rate)

        def cross_entropy(logits: Any, y: Any) -> Any:
            return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], axis=1)[:, 0]

        def epoch(state: Any, x: Any, y: Any, batches: Any, log_sigma: Any) -> Any:
            def step(state: Any, rows: Any) -> Any:
                def loss(layers: Any) -> Any:
                    return self.formulas.losses((layers, log_sigma), x[rows], y[rows]).mean()

                layers, m, v, t = state
                value, g = jax.value_and_grad(loss)(layers)
                m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
                v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
                corrected = rate * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
                layers = jax.tree.map(
                    lambda w, m, v: w - corrected * m / (jnp.sqrt(v) + 1e-8), layers, m, v
                )
                return (layers, m, v, t + 1), value

            return jax.lax.scan(step, state, batches)

        activate, cdf = getattr(jax.nn, spec.activation), jax.scipy.special.ndtr
        self.formulas = Formulas(
            spec, jnp, lambda x, w, b: x @ w + b, activate, jax.nn.softmax, cross_entropy, cdf
        )
        self.jax, self.own, self.epoch = jax, jnp.asarray, jax.jit(epoch, donate_argnums=0)

    def fit(self, X: Any, y: np.ndarray) -> None:
        jax, rng, size = self.jax, np.random.default_rng(0), self.spec.batch_size
        x, y, members = self.start(X, y)
        x, y = jax.device_put((x, y))
        self.members = []
        for layers, log_sigma in members:
            m, v = (jax.tree.map(np.zeros_like, layers) for _ in range(2))
            state = layers, m, v, np.ones((), x.dtype)
            for _ in range(self.spec.epochs):
                order = rng.permutation(len(x))[: len(x) - len(x) % size].astype(np.int32)
                state, _ = self.epoch(state, x, y, order.reshape(-1, size), log_sigma)
            self.members.append((jax.block_until_ready(state[0]), log_sigma))

    def compile(self, name: str) -> Callable:
        if name == "input_gradient":
            function = self.jax.grad(lambda *all: -self.formulas.log_likelihood(*all).sum(), 1)
        else:
            function = super().compile(name)
        program = self.jax.jit(function)
        if name == "predict_interval":
            return lambda *arguments: tuple(map(np.asarray, program(*arguments)))
        return lambda *arguments: np.asarray(program(*arguments))


class PyTorch(Peer):
    """Fused Adam, and batches indexed straight from one tensor."""

    def __init__(self, spec: Spec, rate: float = 1e-3) -> None:
        import torch

        super().__init__(spec, rate)
        self.torch = torch
        self.formulas = Formulas(
            spec,
            torch,
            lambda x, w, b: torch.addmm(b, x, w),
            getattr(torch, spec.activation + "_"),
            partial(torch.softmax, dim=1),
            partial(torch.nn.functional.cross_entropy, reduction="none"),
            torch.special.ndtr,
        )
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        self.own = torch.from_numpy

    def fit(self, X: Any, y: np.ndarray) -> None:
        torch = self.torch
        torch.manual_seed(0)
        x, y, members = self.start(X, y)
        x, y, self.members = self.own(x), self.own(y), []
        for layers, log_sigma in members:
            layers = [[self.own(array).requires_grad_() for array in pair] for pair in layers]
            member = layers, self.own(log_sigma)
            adam = torch.optim.Adam([a for pair in layers for a in pair], self.rate, fused=True)
            for _ in range(self.spec.epochs):
                for rows in torch.randperm(len(x)).split(self.spec.batch_size):
                    adam.zero_grad()
                    self.formulas.losses(member, x[rows], y[rows]).mean().backward()
                    adam.step()
            self.members.append(member)

    def compile(self, name: str) -> Callable:
        def input_gradient(members: list[Member], x: np.ndarray, y: np.ndarray) -> np.ndarray:
            inputs = self.own(x).requires_grad_()
            loss = -self.formulas.log_likelihood(members, inputs, self.own(y)).sum()
            return self.torch.autograd.grad(loss, inputs)[0].numpy()

        def infer(members: list[Member], *arrays: np.ndarray) -> Any:
            with self.torch.inference_mode():
                result = getattr(self.formulas, name)(members, *map(self.own, arrays))
            return tuple(map(np.asarray, result)) if type(result) is tuple else result.numpy()

        return input_gradient if name == "input_gradient" else infer


class ScikitLearn:
    def __init__(self, spec: Spec, rate: float = 1e-3) -> None:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        self.spec = spec
        self.model = (MLPClassifier if spec.likelihood == "categorical" else MLPRegressor)(
            hidden_layer_sizes=spec.widths[1:-1],
            activation=spec.activation,
            alpha=0,
            batch_size=spec.batch_size,
            learning_rate_init=rate,
            max_iter=spec.epochs,
            n_iter_no_change=10**9,
            random_state=0,
        )

    @staticmethod
    def can_run(spec: Spec) -> bool:
        if spec.method == "fit":
            return spec.likelihood != "heteroscedastic"
        is_plain = spec.members == 1 and spec.likelihood != "heteroscedastic"
        return is_plain and spec.method in ("predict", "predict_proba")

    def fit(self, X: Any, y: np.ndarray) -> None:
        X = X if self.spec.is_estimator else np.asarray(X, self.spec.dtype)
        with warnings.catch_warnings(action="ignore"):  # that it has not converged
            for _ in range(self.spec.members):
                self.model.fit(X, y)

    def adopt(self, model: Any, X: Any, y: np.ndarray) -> None:
        with warnings.catch_warnings(action="ignore"):
            self.model.set_params(batch_size=len(y), max_iter=1).fit(X, y)
        *hidden, (w, b) = getattr(model, "model_", model).weights
        if self.model.out_activation_ == "logistic":
            w, b = np.diff(w), np.diff(b)
        self.model.coefs_, self.model.intercepts_ = (
            [array.astype(self.spec.dtype) for array in arrays]
            for arrays in zip(*hidden, (w, b), strict=True)
        )

    def method(self, name: str) -> Callable:
        return getattr(self.model, name)
