// Python bindings of the kernels that make batches.
#pragma once

#include "batch/lookahead.h"
#include "bindings/common.h"

namespace fleetfeed {

// The array takes over the buffer's memory.
template <class T>
py::array_t<T> to_array(Buffer<T>& buffer) {
  py::capsule owner(buffer.items.get(), [](void* items) { delete[] static_cast<T*>(items); });
  return py::array_t<T>(buffer.size, buffer.items.release(), owner);
}

inline py::tuple to_python(Columns columns) {
  const py::tuple values =
      py::make_tuple(to_array(columns.ids), to_array(columns.floats), to_array(columns.text));
  return py::make_tuple(values, to_array(columns.offsets), columns.spans);
}

inline void bind_batches(py::module_& module) {
  module.def("transpose",
             [](const Schema& schema, const std::vector<RowRange>& ranges, size_t least_rows) {
               return to_python(without_gil([&] { return transpose(schema, ranges, least_rows); }));
             });
  SharedClass<Lookahead>(module, "Lookahead")
      .def(py::init<std::shared_ptr<Schema>, size_t>())
      .def("order", &Lookahead::order)
      .def_property_readonly("is_ready", &Lookahead::is_ready)
      .def("take", [](Lookahead& lookahead) {
        return to_python(without_gil([&] { return lookahead.take(); }));
      });
}

}  // namespace fleetfeed
