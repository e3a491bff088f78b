"""What .ci/packages asks of each install, before any test library is there.

Usage: python -m tests.integrations.installed HAS_OPENMP
"""

import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np

import fastlik as fl

package = Path(fl.__file__).parent
assert package.parent == Path(sysconfig.get_path("platlib")), f"{package} is not an install"
for name in ("py.typed", "_core.pyi", "cython_api.pyi", "cython_api.pxd"):
    assert (package / name).exists(), f"{name} was not installed"
assert str(fl.info()["openmp"]) == sys.argv[1], fl.info()

x = np.random.default_rng(0).normal(size=(1000, 2))
y = x[:, 0] * x[:, 1] > 0
model = fl.MLP(fl.Categorical(), hidden=(32,)).fit(x[:800], y[:800])
error_rate = model.evaluate(x[800:], y[800:])["error_rate"]
assert error_rate < 0.1, error_rate

timer = "import numpy, timeit; print(timeit.timeit('import fastlik', number=1))"
seconds = min(float(subprocess.check_output([sys.executable, "-c", timer])) for _ in range(5))
print(
    f"NumPy {np.__version__}; an MLP errs on {error_rate:.1%}; import adds {seconds * 1e3:.1f} ms"
)
