# The kernels' addresses, for fastlik.cython_api. Had that extension linked the C itself, it would
# have its own instruction set and thread settings.
# Uses: declarations

from cpython.pycapsule cimport PyCapsule_New

entry_points = {
    "fl_cross_entropy": PyCapsule_New(<void *>fl_cross_entropy, NULL, NULL),
    "fl_describe_likelihood": PyCapsule_New(<void *>fl_describe_likelihood, NULL, NULL),
    "fl_elementwise_nll": PyCapsule_New(<void *>fl_elementwise_nll, NULL, NULL),
    "fl_find_likelihood": PyCapsule_New(<void *>fl_find_likelihood, NULL, NULL),
    "fl_normalize": PyCapsule_New(<void *>fl_normalize, NULL, NULL),
}
