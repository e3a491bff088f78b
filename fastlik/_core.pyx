# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: auto_pickle=False
# distutils: define_macros=NPY_TARGET_VERSION=NPY_1_22_API_VERSION
"""The one extension that holds fastlik's C. Each included file binds one part of it.

A file's "Uses:" line names the files whose definitions it needs, and those come before it here.
"""

# The base
include "_bindings/declarations.pxi"
include "_bindings/strides.pxi"
include "_bindings/views.pxi"
include "_bindings/arrays.pxi"
include "_bindings/results.pxi"
include "_bindings/operands.pxi"
include "_bindings/out.pxi"
include "_bindings/batch.pxi"
include "_bindings/blas.pxi"
include "_bindings/runtime.pxi"
include "_bindings/likelihoods.pxi"

# One file for each driver
include "_bindings/categorical.pxi"
include "_bindings/normalize.pxi"
include "_bindings/elementwise.pxi"
include "_bindings/functions.pxi"
include "_bindings/linear.pxi"
include "_bindings/boosting.pxi"

# The trainer
include "_bindings/records.pxi"
include "_bindings/labels.pxi"
include "_bindings/network.pxi"
include "_bindings/answers.pxi"
include "_bindings/train.pxi"

# Adapters
include "_bindings/tensor_views.pxi"
include "_bindings/tensors.pxi"
include "_bindings/c_api.pxi"
