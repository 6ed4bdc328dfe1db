// Python bindings of the kernels that count values.
#pragma once

#include "bindings/counts.h"
#include "features/summary.h"

namespace fleetfeed {

inline void merge_cells(Histogram& histogram, unsigned dropped_bits, const Array<int64_t>& cells,
                        const Array<int64_t>& counts) {
  if (counts.size() != cells.size()) throw std::invalid_argument("a count is missing");
  histogram.drop_bits(dropped_bits);
  histogram.add(cells.data(), cells.size(), counts.data());
}

template <class Wide>
py::int_ to_python_int(Wide wide) {
  using High = std::conditional_t<std::is_same_v<Wide, __int128_t>, int64_t, uint64_t>;
  return (py::int_(High(wide >> 64)) << py::int_(64)) + py::int_(uint64_t(wide));
}

// The sum of the values in units of the least power of two, and that of their squares.
template <class T>
py::tuple sums_of(const Summary<T>& summary) {
  py::object values = py::int_(0), squares = py::int_(0);
  for (size_t shift = 0; shift < summary.sums.size(); ++shift) {
    const auto& [sum, low, high] = summary.sums[shift];
    if (!low && !high) continue;
    values = values + (to_python_int(sum) << py::int_(shift));
    const py::object square = (to_python_int(high) << py::int_(64)) + to_python_int(low);
    squares = squares + (square << py::int_(2 * shift));
  }
  return py::make_tuple(values, squares);
}

template <class T>
void add_column(Summary<T>& summary, const Array<T>& values, size_t first, size_t step) {
  if (step == 0) throw std::invalid_argument("the step is 0");
  const size_t size = values.size();
  GilRelease released;
  summary.add(values.data(), size, first, step);
}

template <class T>
void bind_summary(py::module_& module, const char* name) {
  SharedClass<Summary<T>>(module, name)
      .def(py::init())
      .def("add", add_column<T>)
      .def_readonly("count", &Summary<T>::count)
      .def_readonly("least", &Summary<T>::least)
      .def_readonly("greatest", &Summary<T>::greatest)
      .def_readonly("histogram", &Summary<T>::histogram)
      .def_property_readonly("sums", sums_of<T>)
      .attr("UNIT_EXPONENT") = Summary<T>::kLeastExponent;
}

inline void bind_statistics(py::module_& module) {
  py::class_<Histogram>(module, "Histogram")
      .def(py::init())
      .def_property_readonly("dropped_bits", &Histogram::dropped_bits)
      .def("cells", [](const Histogram& histogram) { return entries_of(histogram.cells(), 1); })
      .def("merge", merge_cells);
  bind_summary<int64_t>(module, "IdSummary");
  bind_summary<float>(module, "FloatSummary");
}

}  // namespace fleetfeed
