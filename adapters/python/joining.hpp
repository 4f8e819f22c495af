// The functions of the module that make communicators. _native.pyi lists their arguments.
#pragma once

#include "object.hpp"

namespace tutti::python {

Object join(PyObject* arguments);
Object make_id(PyObject* arguments);
Object join_id(PyObject* arguments);
Object join_store(PyObject* arguments);
Object join_mpi(PyObject* arguments);
Object join_running(PyObject* arguments);
Object split(PyObject* arguments);
Object duplicate(PyObject* arguments);
Object shrink(PyObject* arguments);
Object grow(PyObject* arguments);

}  // namespace tutti::python
