"""A call of a kernel as a case: fastlik against each library's best form of it."""

from typing import Any

from bench.agreement import agrees_with
from bench.case import FASTLIK, Case, Setting, lazy
from bench.kernels import with_fastlik, with_numpy
from bench.kernels.inputs import make_inputs
from bench.kernels.spec import Spec
from bench.limits import copies

PEERS = {
    "NumPy": with_numpy.lookup,
    "NumPy one-hot": with_numpy.one_hot,
    "SciPy": with_numpy.scipy_special,
    "scikit-learn": lazy("bench.kernels.with_sklearn:cython_loss"),
    "PyTorch": lazy("bench.kernels.with_torch:eager"),
    "torch.compile": lazy("bench.kernels.with_torch:compiled"),
    "JAX": lazy("bench.kernels.with_jax:jitted"),
}


def kernel_case(spec: Spec, **changes: Any) -> Case:
    """Return the case for `spec`, with `changes` to any of its fields."""
    ours, peers = with_fastlik.public_call, PEERS
    if spec.api == "torch":  # torch.compile cannot trace the checks in PyTorch's Gaussian loss
        names = ["PyTorch"] if spec.elementwise else ["PyTorch", "torch.compile"]
        peers = {name: PEERS[name] for name in names}
    fields = {
        "contestants": {FASTLIK: ours, **peers, **copies(ours, dict.values)},
        "judge": agrees_with(with_numpy.lookup, spec.dtype),
        "setting": Setting(cpus=spec.threads, isa=spec.isa, import_first=spec.api),
    }
    return Case(spec, make_inputs, **fields | changes)
