// Python bindings of what `describe` counts with.
#pragma once

#include "bindings/common.h"
#include "features/summary.h"

namespace fleetfeed {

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
    values = values + (to_python_int(__int128_t(sum)) << py::int_(shift));
    const py::object square = (to_python_int(high) << py::int_(64)) + to_python_int(low);
    squares = squares + (square << py::int_(2 * shift));
  }
  return py::make_tuple(values, squares);
}

template <class T>
py::tuple cells_of(const Summary<T>& summary) {
  const auto cells = summary.histogram.cells();
  Array<T> least(cells.size()), greatest(cells.size());
  Array<int64_t> counts(cells.size());
  T *low = least.mutable_data(), *high = greatest.mutable_data();
  int64_t* count = counts.mutable_data();
  for (const auto& cell : cells)
    *low++ = cell.least, *high++ = cell.greatest, *count++ = cell.count;
  return py::make_tuple(least, greatest, counts);
}

template <class T>
size_t add_column(Summary<T>& summary, const Array<T>& values, size_t first, size_t step) {
  if (step == 0) throw std::invalid_argument("the step is 0");
  const size_t size = values.size(), before = summary.memory();
  GilRelease released;
  summary.add(values.data(), size, first, step);
  return summary.memory() - before;
}

template <class T>
void bind_summary(py::module_& module, const char* name) {
  const auto items = [](const Array<T>& array) {
    return std::vector<T>(array.data(), array.data() + array.size());
  };
  SharedClass<Summary<T>>(module, name)
      .def(py::init([=](const Array<T>& firsts, const Array<T>& lasts) {
        return std::make_shared<Summary<T>>(items(firsts), items(lasts));
      }))
      .def("__len__", [](const Summary<T>& summary) { return summary.histogram.size(); })
      .def("add", add_column<T>)
      .def("packed", [](const Summary<T>& summary) { return py::bytes(summary.packed()); })
      .def("merge", &Summary<T>::merge)
      .def("cells", cells_of<T>)
      .def_property_readonly("memory", &Summary<T>::memory)
      .def_property_readonly("sums", sums_of<T>)
      .def_static("digest_of",
                  [](const Array<T>& values, size_t width) {
                    return digest_of(values.data(), values.size(), width);
                  })
      .attr("UNIT_EXPONENT") = Summary<T>::kLeastExponent;
}

inline void bind_statistics(py::module_& module) {
  bind_summary<int64_t>(module, "IdSummary");
  bind_summary<float>(module, "FloatSummary");
}

}  // namespace fleetfeed
