# Makes a likelihood's public functions. They are built-in functions whose arguments are known only
# at run time, so they read those themselves: a Python wrapper would double a small call's time.
# Uses: declarations, likelihoods, elementwise

from cpython.module cimport PyModule_GetDict
from cpython.object cimport PyObject

import sys
import types


cdef extern from "Python.h":
    enum: METH_FASTCALL, METH_KEYWORDS

    ctypedef struct PyMethodDef:
        const char *ml_name
        void *ml_meth
        int ml_flags
        const char *ml_doc

    object PyCFunction_NewEx(PyMethodDef *definition, object owner, object module_name)

cdef enum:
    MAX_ARGUMENTS = 16
    POSITIONAL = 2  # the first parameter, and the target


cdef class Function:
    """`names` are the arguments: two positional, the other parameters, and then the options."""

    cdef PyMethodDef definition
    cdef bytes name, text
    cdef tuple names, forms, slots
    cdef bint with_gradient
    cdef Py_ssize_t first_option

    cdef int read_arguments(
        self, PyObject **given, Py_ssize_t count, tuple keywords, PyObject **values
    ) except -1:
        cdef Py_ssize_t i, slot, total = len(self.names)
        if count > POSITIONAL:
            raise TypeError(f"{self.name.decode()}() takes 2 positional arguments ({count} given)")
        for slot in range(total):
            values[slot] = given[slot] if slot < count else NULL
        for i in range(0 if keywords is None else len(keywords)):
            keyword, slot = keywords[i], 0
            while slot < total and self.names[slot] is not keyword:
                slot += 1
            if slot == total and keyword in self.names:  # a name that is not interned
                slot = self.names.index(keyword)
            if slot == total or values[slot]:
                fault = "an unexpected keyword" if slot == total else "multiple values for"
                raise TypeError(f"{self.name.decode()}() got {fault} argument {keyword!r}")
            values[slot] = given[count + i]
        return 0

    cdef Py_ssize_t choose_form(self, PyObject **values) except -1:
        """The form whose last parameter is given. The others must all be."""
        cdef Py_ssize_t form, slot, chosen = 0, count = 0
        for form in range(len(self.forms) if len(self.forms) > 1 else 0):
            slots = <tuple>self.slots[form]
            slot = slots[len(slots) - 1]
            if values[slot] and <object>values[slot] is not None:
                chosen, count = form, count + 1
        if len(self.forms) > 1 and count != 1:
            choices = ", ".join(self.names[self.first_option - len(self.forms):self.first_option])
            raise TypeError(f"{count} scales were given: pass exactly one of {choices}")
        for slot in <tuple>self.slots[chosen]:
            if not (values[slot] and values[1]):
                missing = self.names[1 if values[slot] else slot]
                raise TypeError(f"{self.name.decode()}() needs the argument {missing!r}")
        return chosen


cdef object call_function(owner, PyObject **given, Py_ssize_t count, PyObject *keywords):
    cdef Function function = <Function>(<dict>PyModule_GetDict(owner))["function"]
    cdef PyObject *values[MAX_ARGUMENTS]
    cdef PyObject *parameters[FL_MAX_PARAMETERS]
    function.read_arguments(given, count, <tuple>keywords if keywords else None, values)
    cdef Py_ssize_t p, form = function.choose_form(values)
    cdef tuple slots = <tuple>function.slots[form]
    for p in range(len(slots)):
        parameters[p] = values[<Py_ssize_t>slots[p]]
    cdef PyObject **options = values + function.first_option
    return run_elementwise(
        <Description>function.forms[form], parameters, <object>values[1],
        <object>options[0] if options[0] else "mean",
        <object>options[1] if options[1] else None,
        function.with_gradient,
        <object>options[2] if function.with_gradient and options[2] else None,
    )


def make_function(str name, signature, str docstring, forms, bint with_gradient):
    """`forms` are the descriptions that it chooses among."""
    cdef Function function = Function()
    function.name = name.encode()
    function.text = f"{name}{signature}\n--\n\n{docstring}".encode()
    function.names = tuple(map(sys.intern, signature.parameters))
    function.forms, function.with_gradient = tuple(forms), with_gradient
    function.slots = tuple([tuple(map(function.names.index, form.parameters)) for form in forms])
    function.first_option = function.names.index("reduction")
    function.definition.ml_name, function.definition.ml_doc = function.name, function.text
    function.definition.ml_flags = METH_FASTCALL | METH_KEYWORDS
    (<void **>&function.definition.ml_meth)[0] = <void *>call_function
    # A built-in whose owner is a module prints and pickles as a plain function.
    owner = types.ModuleType("fastlik")
    owner.function = function
    Py_INCREF(function)  # CPython reads the definition for as long as the built-in lives
    return PyCFunction_NewEx(&function.definition, owner, "fastlik")
