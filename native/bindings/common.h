// What the Python bindings have in common. _native.pyi describes them all.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "bindings/gil.h"

namespace fleetfeed {

namespace py = pybind11;

template <class T>
using SharedClass = py::class_<T, std::shared_ptr<T>>;
template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline std::string_view bytes_of(const py::buffer_info& view) {
  if (!PyBuffer_IsContiguous(view.view(), 'C')) throw std::invalid_argument("the bytes have gaps");
  return {static_cast<const char*>(view.ptr), size_t(view.size * view.itemsize)};
}

void bind_parsers(py::module_& module);
void bind_requests(py::module_& module);
void bind_joins(py::module_& module);

}  // namespace fleetfeed
