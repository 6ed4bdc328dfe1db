// Python bindings of the row writer and the parsers.
#include "bindings/common.h"
#include "parse/delimited.h"
#include "parse/instant.h"
#include "parse/multislot.h"
#include "parse/pairs.h"
#include "parse/table.h"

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
using Cells = std::tuple<py::array, Offsets, std::optional<Array<bool>>, Offsets>;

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
  if (dtype.kind() != 'f')
    return dtype.kind() == 'i' ? TableColumn::kSigned : TableColumn::kUnsigned;
  return dtype.itemsize() == 4 ? TableColumn::kFloat32 : TableColumn::kFloat64;
}

TableColumn to_column(const Cells& cells, size_t rows) {
  const auto& [values, string_ends, valid, offsets] = cells;
  const auto type = string_ends ? TableColumn::kString : number_type(values.dtype());
  const int item_size = string_ends ? 1 : type == TableColumn::kFloat32 ? 4 : 8;
  const size_t count = checked_items(string_ends, values.size());
  if (values.itemsize() != item_size || !(values.flags() & py::array::c_style) ||
      (valid && size_t(valid->size()) != count) || checked_items(offsets, count) != rows) {
    throw std::invalid_argument("the column does not fit the table");
  }
  const auto data = [](const auto& array) { return array ? array->data() : nullptr; };
  return {type, static_cast<const uint8_t*>(values.data()), data(string_ends), data(valid),
          data(offsets)};
}

void parse_table(TableParser& parser, const std::vector<std::vector<Cells>>& given, size_t rows) {
  std::vector<std::vector<TableColumn>> columns;
  for (const auto& sources : given) {
    columns.emplace_back();
    for (const Cells& cells : sources) columns.back().push_back(to_column(cells, rows));
  }
  GilRelease released;
  parser.parse(columns, rows);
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
      .def("take", &RowWriter::take)
      .def_property_readonly("rows", [](const RowWriter& w) { return w.written().rows.size(); })
      .def_property_readonly("memory", [](const RowWriter& w) { return w.written().memory(); });

  py::class_<Input>(module, "Input")
      .def(py::init([](uint8_t kind, uint32_t width, uint32_t unit, bool used, uint32_t sizes,
                       bool logkey, bool hashed) {
             return Input{Kind(kind), width, unit, used, sizes, logkey, hashed};
           }),
           py::arg("kind"), py::arg("width") = 0, py::arg("unit") = 0, py::arg("used") = true,
           py::arg("sizes") = 0, py::arg("logkey") = false, py::arg("hashed") = false);

  py::class_<Parser>(module, "Parser")
      .def_readwrite("skips_bad_lines", &Parser::skips_bad_lines)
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

  py::class_<PairsParser, Parser>(module, "PairsParser")
      .def(py::init<Writer, Inputs, std::vector<std::pair<std::string, uint32_t>>, bool>())
      .def_readonly("seen", &PairsParser::seen)
      .def("parse", parse_lines<PairsParser>);

  py::class_<DelimitedParser, Parser>(module, "DelimitedParser")
      .def(py::init<Writer, Inputs>())
      .def_readwrite("missing_value", &DelimitedParser::missing_value)
      .def("set_dialect",
           [](DelimitedParser& parser, char delimiter, size_t count,
              decltype(Dialect::sources) sources, std::vector<std::string> header,
              std::string separator, bool comma, bool ignore) {
             parser.set_dialect({delimiter, count, sources, header, separator, comma, ignore});
           })
      .def("parse", parse_lines<DelimitedParser>);

  py::class_<TableParser, Parser>(module, "TableParser")
      .def(py::init<Writer, Inputs>())
      .def_readwrite("missing_value", &TableParser::missing_value)
      .def("parse", parse_table);
}

}  // namespace fleetfeed
