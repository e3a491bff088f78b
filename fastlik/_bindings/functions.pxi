# Makes a likelihood's public functions. They are built-in functions whose arguments are known only
# at run time, so they read those themselves: a Python wrapper would double a small call's time.
# Uses: declarations, likelihoods, elementwise

cimport cython
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE

import sys


cdef extern from *:
    """
    static PyModuleDef fastlik_owner = {PyModuleDef_HEAD_INIT, "fastlik", NULL, sizeof(void *)};
    """
    ctypedef struct PyModuleDef:
        pass

    PyModuleDef OWNER "fastlik_owner"  # of a module whose only state is a Function
    object PyModule_Create(PyModuleDef *definition)
    void *PyModule_GetState(object module)

    enum: METH_FASTCALL, METH_KEYWORDS

    ctypedef struct PyMethodDef:
        const char *ml_name
        void *ml_meth
        int ml_flags
        const char *ml_doc

    object PyCFunction_NewEx(PyMethodDef *definition, object owner, object module_name)

cdef enum:
    MAX_ARGUMENTS = 12
    MAX_FORMS = 4
    POSITIONAL = 2  # the first parameter, and the target


@cython.final
cdef class Function:
    """`names` are the arguments: two positional, the other parameters, and then the options."""

    cdef PyMethodDef definition
    cdef bytes name, text
    cdef tuple names, forms
    cdef bint with_gradient
    cdef Py_ssize_t argument_count, first_option, form_count, parameter_count
    cdef Py_ssize_t slots[MAX_FORMS][FL_MAX_PARAMETERS]  # where each form's parameters are


cdef inline int read_arguments(
    Function function, PyObject **given, Py_ssize_t count, PyObject *keywords, PyObject **values
) except -1:
    """`values` receives an entry for each name: NULL where no argument is given."""
    cdef Py_ssize_t i, slot, total = function.argument_count
    if count > POSITIONAL:
        raise TypeError(f"{function.name.decode()}() takes 2 positional arguments ({count} given)")
    memset(values, 0, MAX_ARGUMENTS * sizeof(PyObject *))
    for slot in range(count):
        values[slot] = given[slot]
    cdef PyObject *keyword
    for i in range(PyTuple_GET_SIZE(<object>keywords) if keywords else 0):
        keyword, slot = PyTuple_GET_ITEM(<object>keywords, i), 0
        while slot < total and PyTuple_GET_ITEM(function.names, slot) != keyword:
            slot += 1
        if slot == total and <object>keyword in function.names:  # a name that is not interned
            slot = function.names.index(<object>keyword)
        if slot == total or values[slot]:
            fault = "an unexpected keyword" if slot == total else "multiple values for"
            raise TypeError(f"{function.name.decode()}() got {fault} argument {<object>keyword!r}")
        values[slot] = given[count + i]
    return 0


cdef inline Py_ssize_t choose_form(Function function, PyObject **values) except -1:
    """The form whose last parameter is given."""
    cdef Py_ssize_t form, chosen = 0, count = 0
    cdef PyObject *last
    for form in range(function.form_count):
        last = values[function.slots[form][function.parameter_count - 1]]
        if last and last != <PyObject *>None:
            chosen, count = form, count + 1
    if function.form_count > 1 and count != 1:
        choices = function.names[function.first_option - function.form_count:function.first_option]
        raise TypeError(f"{count} scales were given: pass exactly one of {', '.join(choices)}")
    return chosen


cdef inline PyObject *required(Function function, PyObject **values, Py_ssize_t slot) except NULL:
    if not values[slot]:
        raise TypeError(f"{function.name.decode()}() needs the argument {function.names[slot]!r}")
    return values[slot]


cdef object call_function(owner, PyObject **given, Py_ssize_t count, PyObject *keywords):
    cdef Function function = <Function>(<PyObject **>PyModule_GetState(owner))[0]
    cdef PyObject *values[MAX_ARGUMENTS]
    cdef PyObject *parameters[FL_MAX_PARAMETERS]
    read_arguments(function, given, count, keywords, values)
    cdef Py_ssize_t p, form = choose_form(function, values)
    for p in range(function.parameter_count):
        parameters[p] = required(function, values, function.slots[form][p])
    cdef PyObject **options = values + function.first_option
    return run_elementwise(
        <Description>PyTuple_GET_ITEM(function.forms, form), parameters,
        <object>required(function, values, 1), <object>options[0] if options[0] else "mean",
        <object>options[1] if options[1] else None, function.with_gradient,
        <object>options[2] if options[2] else None,
    )


def make_function(str name, signature, str docstring, forms, bint with_gradient):
    """`forms` are the descriptions that it chooses among."""
    cdef Function function = Function()
    function.name = name.encode()
    function.text = f"{name}{signature}\n--\n\n{docstring}".encode()
    function.names = tuple(map(sys.intern, signature.parameters))
    function.forms, function.with_gradient = tuple(forms), with_gradient
    function.argument_count, function.form_count = len(function.names), len(forms)
    function.parameter_count = len(forms[0].parameters)
    assert function.argument_count < MAX_ARGUMENTS and function.form_count <= MAX_FORMS
    cdef Py_ssize_t i, p
    for i, form in enumerate(forms):
        for p, parameter in enumerate(form.parameters):
            function.slots[i][p] = function.names.index(parameter)
    function.first_option = function.names.index("reduction")
    function.definition.ml_name, function.definition.ml_doc = function.name, function.text
    function.definition.ml_flags = METH_FASTCALL | METH_KEYWORDS
    (<void **>&function.definition.ml_meth)[0] = <void *>call_function
    # A built-in whose owner is a module prints and pickles as a plain function.
    owner = PyModule_Create(&OWNER)
    (<PyObject **>PyModule_GetState(owner))[0] = <PyObject *>function
    Py_INCREF(function)  # for good, since CPython reads the definition while the built-in lives
    return PyCFunction_NewEx(&function.definition, owner, "fastlik")
