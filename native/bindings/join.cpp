// Python bindings of the join.
#include "shuffle/join.h"

#include "bindings/common.h"

namespace fleetfeed {

namespace {

using SharedStore = std::shared_ptr<Store>;
using SharedSchema = std::shared_ptr<Schema>;

void translate_bad_key(std::exception_ptr error) {
  try {
    std::rethrow_exception(error);
  } catch (const BadKey& bad) {
    constexpr const char* kProblems[] = {"several values", "repeated", "unmatched", "doubtful"};
    const py::object type = py::module_::import("fleetfeed._native").attr("BadKey");
    py::set_error(type,
                  type(kProblems[bad.problem], py::bytes(bad.key), bad.details[0], bad.details[1]));
  }
}

auto make_table(SharedStore entries, const std::optional<std::string>& keep,
                std::vector<uint64_t> breaks) {
  const Keep kept = !keep ? Keep::kNeither : keep == "first" ? Keep::kFirst : Keep::kLast;
  GilRelease released;
  return std::make_shared<JoinTable>(std::move(entries), kept, std::move(breaks));
}

// A store of one entry without a key. Each of its values is the first of a store.
Store entry_of(const std::vector<SharedStore>& values, SharedSchema schema) {
  if (values.size() + 1 != schema->columns.size()) throw std::invalid_argument("wrong columns");
  Fields fields;
  for (const auto& one : values) fields.push_back(find_field(*one->schema, one->rows.at(0), 0));
  fields.emplace_back();
  RowWriter writer(std::move(schema));
  writer.write(fields);
  return writer.finish();
}

}  // namespace

void bind_joins(py::module_& module) {
  py::exception<BadKey>(module, "BadKey");
  py::register_local_exception_translator(translate_bad_key);
  py::class_<Stretch>(module, "Stretch").def(py::init<SharedStore, size_t, size_t, size_t>());
  py::class_<JoinKey>(module, "JoinKey")
      .def(py::init<SharedSchema, std::vector<JoinKey::Declared>>());
  SharedClass<JoinTable>(module, "JoinTable")
      .def(py::init(&make_table), py::arg(), py::arg(), py::arg("breaks") = py::tuple())
      .def("distinct", &JoinTable::distinct, WithoutGil())
      .def("answer", answer, WithoutGil())
      .attr("BYTES_PER_ENTRY") = JoinTable::kCellsPerEntry * JoinTable::kBytesPerCell;
  module.def("make_entries", make_entries, WithoutGil());
  module.def("make_questions", make_questions, WithoutGil());
  module.def("join", join, WithoutGil());
  module.def("entry_of", entry_of);
  // Not all builds of Python have os.memfd_create.
  module.def("new_memory_file",
             [] { return checked(memfd_create("fleetfeed-bins", MFD_CLOEXEC)); });
}

}  // namespace fleetfeed
