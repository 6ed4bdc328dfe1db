// Python bindings of the kernels that compute new values from rows.
#pragma once

#include <charconv>

#include "bindings/batch.h"
#include "features/tdm.h"

namespace fleetfeed {

using Levels = std::vector<std::pair<Array<uint64_t>, Array<uint64_t>>>;

inline auto make_tdm_sampler(std::shared_ptr<Schema> schema, const PieceStarts& piece_identities,
                             uint64_t branch, const Levels& levels, std::vector<uint32_t> negatives,
                             uint32_t target, uint32_t label, std::vector<uint32_t> histories,
                             uint64_t seed, bool label_is_guessed) {
  Tree tree{branch, {}};
  for (const auto& [codes, ids] : levels) {
    tree.levels.push_back(
        {{codes.data(), codes.data() + codes.size()}, {ids.data(), ids.data() + ids.size()}});
  }
  const TdmPlan plan{negatives, target, label, histories, seed, label_is_guessed};
  GilRelease released;
  return std::make_shared<TdmSampler>(schema, std::move(tree), plan, piece_identities);
}

template <class T>
Items<T> copy_of(const Array<T>& array) {
  const Items<T> items(array.size());
  std::copy_n(array.data(), array.size(), items.begin());
  return items;
}

inline void require_offsets(const Array<int64_t>& offsets, size_t rows, size_t values) {
  const int64_t* const at = offsets.data();
  if (size_t(offsets.size()) != rows + 1 || at[0] != 0 || size_t(at[rows]) != values ||
      !std::is_sorted(at, at + rows + 1)) {
    throw std::invalid_argument("the offsets do not fit the values");
  }
}

// Without offsets, the array has two dimensions.
template <class T>
size_t add_constant(Program& program, const Array<T>& values,
                    const std::optional<Array<int64_t>>& offsets) {
  if (!offsets) {
    return program.constant({Shape::dense(values.shape(0), values.shape(1)), copy_of(values)});
  }
  const size_t rows = offsets->size() - 1;
  require_offsets(*offsets, rows, values.size());
  const Shape shape{rows, 0, copy_of(*offsets)};
  return program.constant({shape, copy_of(values)});
}

using GivenColumn = std::pair<py::array, std::optional<Array<int64_t>>>;

inline BatchView view_of(const Schema& schema, const std::vector<GivenColumn>& columns,
                         size_t real_rows, size_t rows) {
  if (real_rows > rows) throw std::invalid_argument("more rows are real than there are");
  BatchView batch{{}, real_rows, rows, {}};
  for (const Column& column : schema.columns) {
    const auto& [values, offsets] = columns.at(batch.columns.size());
    ColumnView& view = batch.columns.emplace_back();
    if (column.kind == kId && py::isinstance<Array<int64_t>>(values)) {
      view.values = static_cast<const int64_t*>(values.data());
    } else if (column.kind == kFloat && py::isinstance<Array<float>>(values)) {
      view.values = static_cast<const float*>(values.data());
    } else if (column.kind == kText && py::isinstance<Array<uint8_t>>(values)) {
      view.values = static_cast<const uint8_t*>(values.data());
    } else {
      throw std::invalid_argument("a column has the wrong type");
    }
    if (column.ragged()) {
      require_offsets(offsets.value(), rows, values.size());
      view.offsets = offsets->data();
    } else if (size_t(values.size()) != rows * column.width) {
      throw std::invalid_argument("a column has the wrong size");
    }
  }
  return batch;
}

// It keeps the GIL, so that no other thread changes the offsets once they are checked.
inline py::tuple run_on_arrays(
    const Program& program, const std::vector<GivenColumn>& columns, size_t real_rows, size_t rows,
    const std::optional<Array<int64_t>>& group_offsets, size_t most_bytes,
    const std::optional<std::pair<std::vector<GivenColumn>, size_t>>& past) {
  BatchView batch = view_of(program.input(), columns, real_rows, rows), earlier{};
  if (group_offsets) {
    require_offsets(*group_offsets, group_offsets->size() - 1, rows);
    batch.group_offsets = copy_of(*group_offsets);
  }
  if (past) {
    earlier = view_of(program.input(), past->first, past->second, past->second);
    batch.past = &earlier;
  }
  Room room(most_bytes);
  return to_python(program.run(batch, room));
}

// The ids that a hashed slot gives these integers.
template <class Integer>
Array<int64_t> hashes_of_digits(const Array<Integer>& integers) {
  Array<int64_t> hashes(integers.size());
  std::transform(integers.data(), integers.data() + integers.size(), hashes.mutable_data(),
                 [](Integer value) {
                   char digits[24];
                   return xxh64(digits, std::to_chars(digits, digits + 24, value).ptr - digits, 0);
                 });
  return hashes;
}

inline void translate_feature_error(std::exception_ptr error) {
  try {
    std::rethrow_exception(error);
  } catch (const FeatureError& failure) {
    py::set_error(py::module_::import("fleetfeed.errors").attr("DataError"), failure.what());
  }
}

inline void bind_features(py::module_& module) {
  py::register_local_exception_translator(translate_feature_error);
  SharedClass<Program>(module, "Program")
      .def(py::init<std::shared_ptr<Schema>>())
      .def("read", &Program::read)
      .def("moments", &Program::moments)
      .def("history", &Program::history)
      .def("later_rows", &Program::later_rows)
      .def("keys", &Program::keys)
      .def("integers", add_constant<int64_t>)
      .def("reals", add_constant<double>)
      .def("table",
           [](Program& program, std::shared_ptr<IdTable> table) {
             Values values;
             values.table = std::move(table);
             return program.constant(std::move(values));
           })
      .def("call", &Program::call)
      .def("set_output", &Program::set_output)
      .def("run", run_on_arrays, py::arg(), py::arg(), py::arg(), py::arg(), py::arg(),
           py::arg("past") = py::none());
  module.def("hashes_of_signed", hashes_of_digits<int64_t>);
  module.def("hashes_of_unsigned", hashes_of_digits<uint64_t>);
  SharedClass<TdmSampler>(module, "TdmSampler")
      .def(py::init(&make_tdm_sampler))
      .def("reserve", &TdmSampler::reserve)
      .def("note", &TdmSampler::note, WithoutGil())
      .def("samples_of", &TdmSampler::samples_of, WithoutGil())
      .def_property_readonly("samples_by_piece", &TdmSampler::samples_by_piece);
}

}  // namespace fleetfeed
