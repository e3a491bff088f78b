# Instruction sets and threads. fastlik/_runtime.py is the public face of these.
# Uses: declarations, arrays, operands


def initialize(int cpu_limit):
    fl_initialize(cpu_limit)


def available_isas():
    names = []
    while fl_available_isa(len(names)):
        names.append(fl_available_isa(len(names)).decode())
    return names


def current_isa():
    return fl_current_isa().decode()


def select_isa(str name):
    if not fl_select_isa(name.encode()):
        raise ValueError(f"the instruction set {name!r} is not one of {available_isas()}")


def has_openmp():
    return fl_has_openmp()


def set_num_threads(int count):
    fl_set_num_threads(count)


def get_num_threads():
    return fl_get_num_threads()


def forbid_threads():
    fl_forbid_threads()


def set_stall_guard(bint enabled):
    fl_set_stall_guard(enabled)


def vector_math(str name, ndarray x):
    """The kernels' own "exp", "exp_nonpositive", "log" or "log1p", for measuring its error."""
    cdef fl_math_function function = {
        "exp": FL_EXP, "exp_nonpositive": FL_EXP_NONPOSITIVE, "log": FL_LOG, "log1p": FL_LOG1P
    }[name]
    cdef fl_dtype dtype = computing_type_of(numeric(x, "x"))
    cdef ndarray values = packed_floats(x.ravel(), dtype), result = np.empty_like(values)
    fl_vector_math(function, dtype, values.data, result.data, values.size)
    return result
