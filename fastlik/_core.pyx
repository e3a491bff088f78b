# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: auto_pickle=False
# distutils: define_macros=NPY_TARGET_VERSION=NPY_1_22_API_VERSION
"""The one extension that holds fastlik's C. Each included file binds one part of it."""

include "_bindings/declarations.pxi"
include "_bindings/arrays.pxi"
include "_bindings/results.pxi"
include "_bindings/batch.pxi"
include "_bindings/runtime.pxi"
include "_bindings/categorical.pxi"
include "_bindings/normalize.pxi"
include "_bindings/elementwise.pxi"
include "_bindings/gaussian.pxi"
include "_bindings/blas.pxi"
include "_bindings/train.pxi"
include "_bindings/linear.pxi"
include "_bindings/tensor_views.pxi"
include "_bindings/tensors.pxi"
include "_bindings/c_api.pxi"
include "_bindings/boosting.pxi"
