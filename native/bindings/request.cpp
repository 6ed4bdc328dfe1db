// Python bindings of serving: reading a request, computing its features, and making their arrays.
#include "bindings/request_slot.h"
#include "features/program.h"

namespace fleetfeed {
namespace {

// From this many values on, a program runs long enough to let other threads have the GIL.
constexpr size_t kLeastValuesWithoutGil = 1 << 14;

// A batch's columns. Its arrays keep it alive.
struct Table {
  std::shared_ptr<const Schema> schema;
  Columns columns;
};

uint8_t* start_of(const Table& table, size_t index) {
  const Columns& columns = table.columns;
  const Kind kind = table.schema->columns.at(index).kind;
  void* const buffers[] = {columns.ids.items.get(), columns.floats.items.get(),
                           columns.text.items.get()};
  return static_cast<uint8_t*>(buffers[kind]) + columns.spans[index].first * kValueSize[kind];
}

Table table_of(std::shared_ptr<const Schema> schema, std::vector<SlotValues> slots, size_t rows) {
  Table table{schema, Columns(*schema, rows, rows)};
  for (size_t index = 0; index < slots.size(); ++index) {
    const Column& column = schema->columns[index];
    const SlotValues& slot = slots[index];
    const size_t given = slot.is_shared ? 1 : rows;
    size_t count = given * column.width;
    if (column.ragged()) {
      if (slot.lengths.size() != given) throw std::invalid_argument("a slot lacks its lengths");
      int64_t* const offsets = table.columns.offsets_of(column.ragged_index);
      offsets[0] = 0;
      for (size_t row = 0; row < rows; ++row) {
        offsets[row + 1] = offsets[row] + slot.lengths[slot.is_shared ? 0 : row];
      }
      count = slot.is_shared ? slot.lengths[0] : offsets[rows];
    }
    if (count * kValueSize[column.kind] != slot.bytes.size()) {
      throw std::invalid_argument("a slot does not fit its column");
    }
  }
  table.columns.lay_out(*schema);
  for (size_t index = 0; index < slots.size(); ++index) {
    std::string& bytes = slots[index].bytes;
    const uint64_t buckets = schema->columns[index].buckets;
    for (size_t at = 0; buckets && at < bytes.size(); at += sizeof(uint64_t)) {
      store<uint64_t>(&bytes[at], load<uint64_t>(&bytes[at]) % buckets);
    }
    uint8_t* const start = start_of(table, index);
    const size_t size = bytes.size() * (slots[index].is_shared ? rows : 1);
    size_t done = std::min(size, bytes.size());
    std::copy_n(bytes.data(), done, start);
    for (; done < size; done *= 2) std::copy_n(start, std::min(done, size - done), start + done);
  }
  return table;
}

// What a column holds where nothing reads it.
SlotValues blank(const Column& column) {
  const std::string bytes = column.strings ? std::string(*column.strings, kStringEnd)
                                           : std::string(column.width * kValueSize[column.kind], 0);
  return {bytes, {uint32_t(bytes.size())}, true};
}

template <class... Details>
[[noreturn]] void raise(const char* name, Details&&... details) {
  const py::object type = py::module_::import("fleetfeed._native").attr(name);
  py::set_error(type, type(details...));
  throw py::error_already_set();
}

// For requests with the same names, in the same order.
class RequestReader {
 public:
  using Ways = std::vector<std::pair<RequestParser, std::vector<int>>>;

  RequestReader(std::shared_ptr<Schema> schema, const std::vector<Ways>& slots, py::object ragged)
      : schema_(std::move(schema)), ragged_(std::move(ragged)) {
    if (slots.size() != schema_->columns.size()) throw std::invalid_argument("a slot is missing");
    for (const Ways& given : slots) {
      std::vector<Way> ways;
      for (const auto& [parser, columns] : given) ways.push_back({parser, columns});
      slots_.emplace_back(std::move(ways));
    }
  }

  // It holds the GIL while it uses a parser, so any number of threads may call it.
  Table read(const py::list& given, size_t shared_from, size_t rows, const py::function& made_plain,
             size_t most_bytes) {
    const auto column_at = [&](int index) {
      const py::object column = index < 0 ? py::none() : py::object(given[index]);
      return RequestColumn(column, size_t(index) >= shared_from, ragged_);
    };
    Room room(most_bytes);
    std::vector<SlotValues> values;
    values.reserve(slots_.size());
    for (RequestSlot& slot : slots_) {
      const size_t number = values.size();
      try {
        try {
          values.push_back(slot.ways.empty() ? blank(schema_->columns[number])
                                             : slot.read(rows, column_at));
        } catch (const NotPlain&) {
          made_plain(number);
          values.push_back(slot.read(rows, column_at));
        }
      } catch (const BadLine& bad) {
        raise("BadCell", number, bad.line, bad.problem, py::bytes(bad.token));
      } catch (const WrongLength& wrong) {
        raise("WrongLength", wrong.column, wrong.rows);
      } catch (const NotPlain&) {
        throw std::invalid_argument("a column is not plain");
      }
      Room::take(values.back().bytes.size());
    }
    return table_of(schema_, std::move(values), rows);
  }

 private:
  const std::shared_ptr<const Schema> schema_;
  const py::object ragged_;
  std::vector<RequestSlot> slots_;
};

// The table may have more columns after those of the program.
BatchView input_of(const Program& program, const Table& table) {
  const std::vector<Column>&wanted = program.input().columns, &found = table.schema->columns;
  const auto is_same = [](const Column& a, const Column& b) {
    return a.kind == b.kind && a.width == b.width;
  };
  if (wanted.size() > found.size() ||
      !std::equal(wanted.begin(), wanted.end(), found.begin(), is_same)) {
    throw std::invalid_argument("the table does not fit the program");
  }
  return view_of(program.input(), table.columns);
}

Table computed(const Table& table, const Program& program, std::shared_ptr<Schema> output,
               const Table* past, size_t past_rows,
               const std::optional<std::vector<int64_t>>& groups, size_t most_bytes) {
  BatchView batch = input_of(program, table), earlier{};
  size_t size = table.columns.ids.size + table.columns.floats.size;
  if (past) {
    earlier = input_of(program, *past);
    earlier.real_rows = std::min(earlier.rows, past_rows);
    batch.past = &earlier;
    size += past->columns.ids.size + past->columns.floats.size;
  }
  if (groups) {
    if (groups->empty() || groups->front() != 0 || size_t(groups->back()) != batch.rows ||
        !std::is_sorted(groups->begin(), groups->end())) {
      throw std::invalid_argument("the groups do not fit the rows");
    }
    batch.group_offsets = Integers::borrowed(groups->data(), groups->size());
  }
  std::optional<GilRelease> released;
  if (size >= kLeastValuesWithoutGil) released.emplace();
  Room room(most_bytes);
  return {std::move(output), program.run(batch, room)};
}

// Makes arrays of some of a table's columns, which share its memory.
class Outlet {
 public:
  // Each has a name, a column and, if it is dense, the shape of a row.
  using Slots = std::vector<std::tuple<py::str, size_t, std::optional<std::vector<py::ssize_t>>>>;

  Outlet(Slots slots, py::object ragged) : slots_(std::move(slots)), ragged_(std::move(ragged)) {}

  void fill(const py::dict& result, const py::object& owner) const {
    const Table& table = owner.cast<const Table&>();
    const py::ssize_t rows = table.columns.rows;
    std::vector<py::ssize_t> shape;
    for (const auto& [name, index, row_shape] : slots_) {
      const Column& column = table.schema->columns.at(index);
      const auto [first, end] = table.columns.spans.at(index);
      if (column.ragged()) {
        const int64_t* const offsets = table.columns.offsets_of(column.ragged_index);
        result[name] = ragged_(array_of(column.kind, shape = {py::ssize_t(end - first)},
                                        start_of(table, index), owner),
                               array_of(kId, shape = {rows + 1}, offsets, owner));
        continue;
      }
      shape = {rows};
      shape.insert(shape.end(), row_shape.value().begin(), row_shape->end());
      if (std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies{}) !=
          end - first) {
        throw std::invalid_argument("a shape does not fit its column");
      }
      result[name] = array_of(column.kind, shape, start_of(table, index), owner);
    }
  }

 private:
  py::array array_of(Kind kind, const std::vector<py::ssize_t>& shape, const void* start,
                     py::handle owner) const {
    return py::array(dtypes_[kind], shape, start, owner);
  }

  const Slots slots_;
  const py::object ragged_;
  const py::dtype dtypes_[3] = {py::dtype::of<int64_t>(), py::dtype::of<float>(),
                                py::dtype::of<uint8_t>()};
};

RequestParser to_parser(Target target, CellRules rules, const std::string& source,
                        std::vector<bool> in_hex, bool is_spaced, bool minds_gaps, bool drops_zeros,
                        bool takes_text, std::optional<bool> has_nan) {
  static const std::map<std::string, Source> kSources = {
      {"plain", Source::kPlain}, {"csv", Source::kCsv},     {"tokens", Source::kTokens},
      {"json", Source::kJson},   {"table", Source::kTable}, {"tfrecord", Source::kTfRecord}};
  return {std::move(target),
          std::move(rules),
          {kSources.at(source), std::move(in_hex), is_spaced, minds_gaps, drops_zeros, takes_text,
           has_nan}};
}

}  // namespace

void bind_requests(py::module_& module) {
  struct BadCell {};
  py::exception<BadCell>(module, "BadCell");
  py::exception<WrongLength>(module, "WrongLength");
  py::class_<TypedValue>(module, "TypedValue")
      .def_static("gap", [] { return TypedValue{{Value::kGap}, ""}; })
      .def_static("time", [](int64_t micros) { return TypedValue{{Value::kTime, micros}, ""}; })
      .def_static("float32", [](double real) { return TypedValue{{Value::kFloat32, 0, real}, ""}; })
      .def_static("string", [](std::string text) { return TypedValue{{Value::kString}, text}; })
      .def_static("decimal", [](std::string text) { return TypedValue{{Value::kDecimal}, text}; });
  py::class_<RequestParser>(module, "RequestParser").def(py::init(&to_parser));
  py::class_<RequestReader>(module, "RequestReader")
      .def(py::init<std::shared_ptr<Schema>, const std::vector<RequestReader::Ways>&, py::object>())
      .def("read", &RequestReader::read);
  py::class_<Table>(module, "Table").def("computed", computed);
  py::class_<Outlet>(module, "Outlet")
      .def(py::init<Outlet::Slots, py::object>())
      .def("fill", &Outlet::fill);
}

}  // namespace fleetfeed
