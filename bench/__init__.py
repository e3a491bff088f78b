"""fastlik's benchmarks: `python -m bench SUITE`. docs/performance.md has the method."""

import os
import sys

# argv[0] is "-m" only while Python locates `-m bench`, so a test that imports us is left alone.
if sys.argv[0] == "-m":
    # These pin OpenBLAS to one kernel, which slows every BLAS user. NumPy reads them as it loads.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    # A build of fastlik on PYTHONPATH goes before the checkout's own.
    sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
