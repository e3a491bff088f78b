"""fastlik's benchmarks. Each is a module to run from the checkout: `python -m bench[.name]`."""

import os
import sys

# These pin OpenBLAS to one kernel, which slows every BLAS user, and are read when NumPy loads.
# argv[0] is "-m" only while Python locates `-m bench...`, so a test that imports us keeps them.
if sys.argv[0] == "-m":
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
