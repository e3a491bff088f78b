# The kernels' addresses, for fastlik.cython_api. Had that extension linked the C itself, it would
# have its own instruction set and thread settings.

from cpython.pycapsule cimport PyCapsule_New

entry_points = {
    "fl_cross_entropy": PyCapsule_New(<void *>fl_cross_entropy, NULL, NULL),
    "fl_gaussian_nll": PyCapsule_New(<void *>fl_gaussian_nll, NULL, NULL),
    "fl_normalize": PyCapsule_New(<void *>fl_normalize, NULL, NULL),
}
