# The likelihoods' descriptions in C, for Python to read.
# Uses: declarations

from fastlik._domains import Domain


cdef class Description:
    """A likelihood's number, its parameters' names, and the domains."""

    cdef readonly str id
    cdef readonly int number
    cdef readonly tuple parameters, parameter_domains
    cdef readonly object target_domain

    def __init__(self, str id):
        cdef const fl_likelihood *found = fl_describe_likelihood(0)
        self.id, self.number = id, 0
        while found != NULL and found.id.decode() != id:
            self.number += 1
            found = fl_describe_likelihood(self.number)
        if not found:
            raise LookupError(f"src_c/likelihoods/list.h has no {id!r}: add it, and build again")
        domains, count = list(Domain), found.parameter_count
        self.target_domain = domains[<int>found.target]
        self.parameters = tuple([found.parameter[p].name.decode() for p in range(count)])
        self.parameter_domains = tuple(
            [domains[<int>found.parameter[p].domain] for p in range(count)]
        )

    def __reduce__(self):
        return Description, (self.id,)


cdef inline int set_options(double *option, options) except -1:
    cdef Py_ssize_t k = 0
    memset(option, 0, FL_MAX_OPTIONS * sizeof(double))
    if options is not None:
        for option[k] in options:
            k += 1
    return 0
