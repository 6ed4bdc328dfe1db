// The extension module, with the bindings of the types that every kernel uses. Most other bindings
// are headers, because each translation unit spends seconds on compiling pybind11 itself.
#include "bindings/batch.h"
#include "bindings/counts.h"
#include "bindings/features.h"
#include "bindings/selections.h"
#include "bindings/shuffle.h"
#include "bindings/spill.h"
#include "bindings/statistics.h"
#include "core/sharing.h"
#include "core/strings.h"

namespace fleetfeed {

namespace {

using Layout = std::tuple<uint8_t, uint32_t, uint32_t, uint64_t, std::optional<uint32_t>>;

Schema make_schema(const std::vector<Layout>& declared) {
  std::vector<Column> columns;
  for (auto [kind, width, unit, buckets, strings] : declared) {
    if (kind > kText || width > kMaxRowSize || (kind == kText && width) ||
        (kind != kId && buckets) || (kind != kText && strings)) {
      throw std::invalid_argument("no such column");
    }
    columns.push_back({Kind(kind), width, unit, buckets, strings});
  }
  return Schema(std::move(columns));
}

void translate_system_error(std::exception_ptr error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::system_error& failure) {
    errno = failure.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
  }
}

void bind_core(py::module_& module) {
  module.attr("ID") = int(kId);
  module.attr("FLOAT") = int(kFloat);
  module.attr("TEXT") = int(kText);
  module.attr("STRING_END") = uint8_t(kStringEnd);
  module.attr("PADDING") = kPadding;
  module.attr("RECORD_BITS") = kRecordBits;
  module.attr("INDEX_BYTES_PER_ROW") = sizeof(Row);
  const auto invalid_rows = py::register_local_exception<InvalidRows>(module, "InvalidRows");
  py::register_local_exception<InvalidKey>(module, "InvalidKey", invalid_rows);
  py::register_local_exception_translator(translate_system_error);

  SharedClass<Schema>(module, "Schema")
      .def(py::init(&make_schema))
      .def_static("of_groups", &Schema::of_groups);
  SharedClass<Store>(module, "Store")
      .def("__len__", [](const Store& store) { return store.rows.size(); })
      .def_property_readonly("memory", &Store::memory)
      .def_property_readonly("bytes", [](const Store& store) { return store.storage.bytes; })
      .def_property_readonly("is_view", [](const Store& store) { return store.storage.is_view; })
      .def("part", part, WithoutGil())
      .def("slice", slice, WithoutGil());
  SharedClass<MemoryFile>(module, "MemoryFile")
      .def(py::init(&MemoryFile::adopt))
      .def("fileno", &MemoryFile::descriptor);
  module.def("seal", [](const Store& store) { seal(store.storage); }, WithoutGil());
  module.def("export_store", export_store, WithoutGil());
  module.def("import_store", import_store, WithoutGil());
  module.def("concatenate", concatenate, WithoutGil());
  module.def("string_ids", [](const py::buffer& data) {
    const py::buffer_info view = data.request();
    std::vector<int64_t> ids;
    for_each_string_id(bytes_of(view), [&](uint64_t id) { ids.push_back(id); });
    return Array<int64_t>(ids.size(), ids.data());
  });
  module.def("xxh64", [](const py::buffer& data, uint64_t seed) {
    const py::buffer_info view = data.request();
    const std::string_view bytes = bytes_of(view);
    return xxh64(bytes.data(), bytes.size(), seed);
  });
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  check_interrupt = GilRelease::check_signals;
  bind_core(module);
  bind_parsers(module);
  bind_shuffle(module);
  bind_spill(module);
  bind_joins(module);
  bind_batches(module);
  bind_counts(module);
  bind_statistics(module);
  bind_features(module);
  bind_requests(module);
  bind_selections(module);
}

}  // namespace fleetfeed
