"""The contestants. An adapter turns a case and its inputs into a call with no arguments.

The call returns what fastlik's function returns, in newly allocated arrays. Moving the inputs
into the peer's own array type, and compiling, happen before the call. An adapter returns None for
a case that its library has no form of.
"""

import pkgutil
from importlib.util import find_spec
from typing import NamedTuple

from bench.cases import Case
from bench.inputs import Inputs
from bench.timing import Call


class Peer(NamedTuple):
    title: str
    library: str
    adapter: str  # by name, so that a library is imported only if it runs

    @property
    def installed(self) -> bool:
        return find_spec(self.library) is not None

    def prepare(self, case: Case, inputs: Inputs) -> Call | None:
        if case.api == "torch" and self.library != "torch":
            return None
        return pkgutil.resolve_name(f"{__name__}.{self.adapter}")(case, inputs)


PEERS = {
    "numpy": Peer("NumPy", "numpy", "with_numpy:lookup"),
    "onehot": Peer("NumPy one-hot", "numpy", "with_numpy:one_hot"),
    "scipy": Peer("SciPy", "scipy", "with_numpy:scipy_special"),
    "sklearn": Peer("scikit-learn", "sklearn", "with_sklearn:cython_loss"),
    "torch": Peer("PyTorch", "torch", "with_torch:eager"),
    "compile": Peer("torch.compile", "torch", "with_torch:compiled"),
    "jax": Peer("jax.jit", "jax", "with_jax:jitted"),
}
