// Python bindings of the row writer and the parsers.
#include "bindings/common.h"
#include "core/saved_rows.h"
#include "parse/delimited.h"
#include "parse/instant.h"
#include "parse/json.h"
#include "parse/libsvm.h"
#include "parse/multislot.h"
#include "parse/multislot_cells.h"
#include "parse/pairs.h"
#include "parse/table.h"
#include "parse/tfrecord.h"

namespace fleetfeed {
namespace {

template <class TextParser>
std::pair<uint64_t, size_t> parse_lines(TextParser& parser, const py::buffer& buffer, size_t size) {
  const py::buffer_info view = buffer.request();
  const std::string_view text = bytes_of(view);
  if (size > text.size() || text.size() - size < kPadding || (size && text[size - 1] != '\n')) {
    throw std::invalid_argument("the text must end in a newline, followed by padding");
  }
  GilRelease released;
  const Parsed parsed = parser.parse(text.substr(0, size));
  return {parsed.lines, parsed.bytes};
}

py::object to_python(const BadLine& bad) {
  const py::object type = py::module_::import("fleetfeed._native").attr("BadLine");
  return type(bad.line, bad.input, bad.problem, py::bytes(bad.token), py::bytes(bad.text));
}

void translate_bad_line(std::exception_ptr error) {
  try {
    std::rethrow_exception(error);
  } catch (const BadLine& bad) {
    const py::object raised = to_python(bad);
    py::set_error(py::type::of(raised), raised);
  }
}

using Offsets = std::optional<Array<int64_t>>;
using Flags = std::optional<Array<bool>>;
using Cells = std::tuple<py::array, Offsets, Flags, Offsets, std::string, Flags>;

// Returns how many items the offsets divide, having checked that they stay within `available`.
size_t checked_items(const Offsets& offsets, size_t available) {
  if (!offsets) return available;
  const int64_t *first = offsets->data(), *last = first + offsets->size();
  if (first == last || *first < 0 || size_t(last[-1]) > available || !std::is_sorted(first, last)) {
    throw std::invalid_argument("the offsets do not fit the values");
  }
  return offsets->size() - 1;
}

TableColumn::Type number_type(const py::dtype& dtype) {
  if (dtype.kind() == 'i') return TableColumn::kSigned;
  if (dtype.kind() == 'M') return TableColumn::kTime;
  if (dtype.kind() != 'f') return TableColumn::kUnsigned;
  return dtype.itemsize() == 4 ? TableColumn::kFloat32 : TableColumn::kFloat64;
}

TableColumn::Type text_type(const std::string& name) {
  if (name == "binary") return TableColumn::kBinary;
  return name == "decimal" ? TableColumn::kDecimal : TableColumn::kString;
}

int64_t nanos_per_tick(const py::dtype& dtype) {
  if (dtype.kind() != 'M') return 0;
  int64_t nanos = 1;
  for (const char* name : {"M8[ns]", "M8[us]", "M8[ms]", "M8[s]"}) {
    if (dtype.equal(py::dtype(name))) return nanos;
    nanos *= 1000;
  }
  throw std::invalid_argument("the times have an unknown unit");
}

TableColumn to_column(const Cells& cells, size_t rows) {
  const auto& [values, string_ends, valid, offsets, text, has_list] = cells;
  const auto type = string_ends ? text_type(text) : number_type(values.dtype());
  const int item_size = string_ends ? 1 : type == TableColumn::kFloat32 ? 4 : 8;
  const size_t count = checked_items(string_ends, values.size());
  if (values.itemsize() != item_size || !(values.flags() & py::array::c_style) ||
      (valid && size_t(valid->size()) != count) || checked_items(offsets, count) != rows ||
      (has_list && size_t(has_list->size()) != rows)) {
    throw std::invalid_argument("the column does not fit the table");
  }
  const auto data = [](const auto& array) { return array ? array->data() : nullptr; };
  return {type,
          static_cast<const uint8_t*>(values.data()),
          data(string_ends),
          data(valid),
          data(offsets),
          nanos_per_tick(values.dtype()),
          data(has_list)};
}

void parse_table(TableParser& parser, const std::vector<std::optional<Cells>>& given, size_t rows) {
  std::vector<TableColumn> columns;
  for (const auto& cells : given)
    columns.push_back(cells ? to_column(*cells, rows) : TableColumn{});
  GilRelease released;
  parser.parse(columns, rows);
}

Dialect to_dialect(std::string delimiter, const std::string& quote, const std::string& escape) {
  return {std::move(delimiter), quote.c_str()[0], escape.c_str()[0]};
}

// A line whose quotes are out of order is split as if it had none.
std::vector<py::bytes> split_cells(std::string line, const Dialect& dialect) {
  const std::string_view text = padded(line += '\n');
  RecordSplitter quoted(dialect), plain({dialect.delimiter, 0, 0});
  const char* const end = text.data() + text.size();
  const bool is_sound = quoted.split(text.data(), end) && quoted.overrun.empty();
  if (!is_sound) plain.split(text.data(), end);
  const Span<std::string_view> cells = (is_sound ? quoted : plain).cells();
  return {cells.begin(), cells.end()};
}

Target to_target(Input input, const std::string& type, uint32_t column_count,
                 std::string time_format, bool holds_only_times, std::optional<int> time_exponent,
                 std::string separator, bool skips_missing, std::optional<Default> default_cell) {
  static const std::map<std::string, Target::Type> kTypes = {{"int64", Target::kInteger},
                                                             {"float32", Target::kReal},
                                                             {"time", Target::kTime},
                                                             {"hashed", Target::kHashed},
                                                             {"hashed value", Target::kHashedValue},
                                                             {"hashed text", Target::kHashedText},
                                                             {"string", Target::kString},
                                                             {"field", Target::kLineField}};
  return {
      input,         kTypes.at(type),      column_count,  std::move(time_format), holds_only_times,
      time_exponent, std::move(separator), skips_missing, std::move(default_cell)};
}

void bind_cell_parsers(py::module_& module) {
  using Writer = std::shared_ptr<RowWriter>;
  using Targets = std::vector<Target>;
  using Names = std::vector<std::string>;
  py::class_<Default>(module, "Default").def(py::init<decltype(Default::values), bool>());
  py::class_<Target>(module, "Target").def(py::init(&to_target));
  py::class_<CellRules>(module, "CellRules")
      .def(py::init<std::optional<Names>, std::string, bool>());
  py::class_<CellParser, Parser>(module, "CellParser")
      .def_readwrite("absent_cells", &CellParser::absent_cells);

  fold_letter = [](uint32_t code) -> uint32_t {
    return Py_UNICODE_TOLOWER(Py_UNICODE_TOUPPER(code));
  };
  py::class_<KeyedParser, CellParser>(module, "KeyedParser")
      .def_readonly("seen", &KeyedParser::seen);

  py::class_<MultiSlotCellParser, CellParser>(module, "MultiSlotCellParser")
      .def(py::init<Writer, Targets, CellRules, bool>())
      .def("parse", parse_lines<MultiSlotCellParser>);

  py::class_<JsonParser, KeyedParser>(module, "JsonParser")
      .def(py::init<Writer, Targets, CellRules, Names>())
      .def("parse", parse_lines<JsonParser>);

  py::class_<PairsParser, KeyedParser>(module, "PairsParser")
      .def(py::init<Writer, Targets, CellRules, Names, bool>())
      .def("parse", parse_lines<PairsParser>);

  py::class_<Dialect>(module, "Dialect").def(py::init(&to_dialect));
  py::class_<Layout>(module, "Layout")
      .def(py::init<size_t, decltype(Layout::sources), Names, bool, bool, bool, bool>());
  module.def("split_cells", split_cells);
  py::class_<DelimitedParser, CellParser>(module, "DelimitedParser")
      .def(py::init<Writer, Targets, CellRules>())
      .def("begin_file", &DelimitedParser::begin_file)
      .def("parse", parse_lines<DelimitedParser>);

  py::class_<LibsvmParser, CellParser>(module, "LibsvmParser")
      .def(py::init<Writer, Targets, CellRules, bool>())
      .def_readwrite("sources", &LibsvmParser::sources)
      .def("parse", parse_lines<LibsvmParser>);

  py::class_<TableParser, CellParser>(module, "TableParser")
      .def(py::init<Writer, Targets, CellRules>())
      .def("parse", parse_table);

  module.def("find_record", find_record);
  py::class_<TfRecordParser, KeyedParser>(module, "TfRecordParser")
      .def(py::init<Writer, Targets, CellRules, Names>())
      .def("parse", [](TfRecordParser& parser, const py::buffer& data) {
        const py::buffer_info view = data.request();
        const std::string_view records = bytes_of(view);
        GilRelease released;
        const Parsed parsed = parser.parse(records);
        return std::pair(parsed.lines, parsed.bytes);
      });
}

}  // namespace

void bind_parsers(py::module_& module) {
  using Writer = std::shared_ptr<RowWriter>;
  using Inputs = std::vector<Input>;
  py::exception<BadLine>(module, "BadLine");
  py::register_local_exception_translator(translate_bad_line);

  py::class_<RowWriter, Writer>(module, "RowWriter")
      .def(py::init<std::shared_ptr<Schema>, bool>())
      .def_readwrite("next_number", &RowWriter::next_number)
      .def_readwrite("rows_to_skip", &RowWriter::rows_to_skip)
      .def("take", &RowWriter::take)
      .def("finish", &RowWriter::finish)
      .def("last_rows",
           [](const RowWriter& w, size_t count) { return py::bytes(last_rows(w, count)); })
      .def("copy_all", &RowWriter::copy_all, WithoutGil())
      .def("copy_renumbered", &RowWriter::copy_renumbered, WithoutGil())
      .def("read_rows", read_rows, WithoutGil())
      .def_property_readonly("rows", [](const RowWriter& w) { return w.written().rows.size(); })
      .def_property_readonly("memory", [](const RowWriter& w) { return w.written().memory(); });

  py::class_<Input>(module, "Input")
      .def(
          py::init([](uint8_t kind, uint32_t width, uint32_t unit, bool used, uint32_t sizes,
                      bool logkey) { return Input{Kind(kind), width, unit, used, sizes, logkey}; }),
          py::arg("kind"), py::arg("width") = 0, py::arg("unit") = 0, py::arg("used") = true,
          py::arg("sizes") = 0, py::arg("logkey") = false);

  py::class_<Parser>(module, "Parser")
      .def_readwrite("skips_bad_lines", &Parser::skips_bad_lines)
      .def_readonly("cut_times", &Parser::cut_times)
      .def_readonly("nans", &Parser::nans)
      .def("take_skipped", [](Parser& parser) {
        py::list taken;
        for (const BadLine& bad : std::exchange(parser.skipped, {})) taken.append(to_python(bad));
        return taken;
      });

  py::class_<MultiSlotParser, Parser>(module, "MultiSlotParser")
      .def(py::init<Writer, Inputs, bool>())
      .def("parse", parse_lines<MultiSlotParser>);

  py::class_<InstantParser, Parser>(module, "InstantParser")
      .def(py::init<Writer, Inputs>())
      .def("parse", [](InstantParser& parser, const py::buffer& data, size_t start, size_t wanted) {
        const py::buffer_info view = data.request();
        const std::string_view rest = bytes_of(view).substr(start);
        GilRelease released;
        const Parsed parsed = parser.parse(rest, wanted);
        return std::pair(parsed.lines, parsed.bytes);
      });

  bind_cell_parsers(module);
}

}  // namespace fleetfeed
