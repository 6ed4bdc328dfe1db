#include "features/program.h"

#include <map>

#include "core/strings.h"
#include "features/arithmetic.h"
#include "features/categories.h"
#include "features/sequences.h"

namespace fleetfeed {
namespace {

using In = const Program::Operands&;

constexpr size_t kOutput = SIZE_MAX;

size_t number_in(const Values* constant) { return constant->integers()[0]; }

// C++17 has no other way to make a plain function from a formula for any type.
#define UNARY(Result, formula) \
  [](In in) { return map_values(*in.at(0), [](auto a) -> Result { return formula; }); }
#define BINARY(Result, formula)                                                               \
  [](In in) {                                                                                 \
    return map_pairs(*in.at(0), *in.at(1), [](auto a, auto b) -> Result { return formula; }); \
  }

const std::map<std::string, Program::Operation> kOperations = {
    {"to_float64", UNARY(double, a)},
    {"round_to_float32", UNARY(double, float(a))},
    {"negative", UNARY(decltype(a), -wrapping(a))},
    {"abs", UNARY(decltype(a), std::signbit(double(a)) ? -wrapping(a) : wrapping(a))},
    {"log1p", UNARY(double, log_of_one_plus(a))},
    {"not", UNARY(int64_t, a == 0)},
    {"is_known", UNARY(int64_t, a != 0)},

    {"add", BINARY(decltype(a), wrapping(a) + wrapping(b))},
    {"subtract", BINARY(decltype(a), wrapping(a) - wrapping(b))},
    {"multiply", BINARY(decltype(a), wrapping(a) * wrapping(b))},
    {"divide", BINARY(double, double(a) / b)},
    {"floor_divide", BINARY(decltype(a), floor_divide(a, b))},
    {"modulo", BINARY(decltype(a), floor_modulo(a, b))},
    {"unsigned_modulo", BINARY(int64_t, b ? uint64_t(a) % uint64_t(b) : 0)},
    {"power", BINARY(double, std::pow(a, b))},
    // A comparison with NaN is false, so these two keep it.
    {"at_least", BINARY(decltype(a), a < b ? b : a)},
    {"at_most", BINARY(decltype(a), a > b ? b : a)},
    {"fill_nan", BINARY(decltype(a), a != a ? b : a)},
    {"equal", BINARY(int64_t, a == b)},
    {"not_equal", BINARY(int64_t, a != b)},
    {"less", BINARY(int64_t, a < b)},
    {"less_equal", BINARY(int64_t, a <= b)},
    {"greater", BINARY(int64_t, a > b)},
    {"greater_equal", BINARY(int64_t, a >= b)},
    {"and", BINARY(int64_t, a != 0 && b != 0)},
    {"or", BINARY(int64_t, a != 0 || b != 0)},

    {"tile", [](In in) { return tile(*in.at(0), in.at(1)->shape); }},
    {"repeat", [](In in) { return repeat(*in.at(0), in.at(1)->shape); }},
    {"length", [](In in) { return lengths(in.at(0)->shape); }},
    {"first", [](In in) { return first_values(*in.at(0), number_in(in.at(1))); }},
    {"last", [](In in) { return last_values(*in.at(0), number_in(in.at(1))); }},
    {"pad_left", [](In in) { return pad(*in.at(0), number_in(in.at(1)), *in.at(2), true); }},
    {"pad_right", [](In in) { return pad(*in.at(0), number_in(in.at(1)), *in.at(2), false); }},
    {"history",
     [](In in) { return history(*in.at(0), number_in(in.at(1)), in.at(2)->integers()); }},
    {"look_up", [](In in) { return look_up(*in.at(0), *in.at(1)->table); }},
    {"bucketize", [](In in) { return bucketize(*in.at(0), *in.at(1)); }},
    {"gather", [](In in) { return gather(*in.at(0), *in.at(1)); }},
    {"cross", [](In in) { return cross({in.begin() + 1, in.end()}, number_in(in.at(0))); }},
};

Shape shape_of(const Column& column, const ColumnView& view, size_t rows) {
  return {rows, column.width, Integers::borrowed(view.offsets, column.ragged() ? rows + 1 : 0)};
}

// Expressions know a string by the id that it would have in a hashed slot.
Values ids_of_strings(const ColumnView& view, size_t rows, size_t width) {
  const auto* const bytes = reinterpret_cast<const char*>(std::get<const uint8_t*>(view.values));
  const auto text_of = [&](size_t first, size_t end) {
    return std::string_view(bytes + view.offsets[first], view.offsets[end] - view.offsets[first]);
  };
  const auto length_of = [&](size_t row) { return strings_in(text_of(row, row + 1)); };
  const Shape shape = width ? Shape::dense(rows, width) : Shape::ragged(rows, length_of);
  if (strings_in(text_of(0, rows)) != shape.size()) throw FeatureError("a row lacks a string");
  const Integers ids(shape.size());
  int64_t* next = ids.begin();
  for_each_string_id(text_of(0, rows), [&](uint64_t id) { *next++ = id; });
  return {shape, ids};
}

Values values_of(const Column& column, const ColumnView& view, size_t rows) {
  if (column.strings) return ids_of_strings(view, rows, *column.strings);
  const Shape shape = shape_of(column, view, rows);
  if (column.kind == kId) {
    return {shape, Integers::borrowed(std::get<const int64_t*>(view.values), shape.size())};
  }
  const Reals reals(shape.size());
  std::copy_n(std::get<const float*>(view.values), shape.size(), reals.begin());
  return {shape, reals};
}

ColumnView view_of(const Values& values) {
  const auto view = [&](const auto& items) {
    return ColumnView{items.begin(), values.shape.offsets.begin()};
  };
  return std::visit(view, values.items);
}

// Copies the real rows of each column, and leaves the others blank.
Columns assemble(const Schema& schema, const BatchView& batch) {
  Columns out(schema, batch.real_rows, batch.rows);
  out.group_offsets.assign(batch.group_offsets.begin(), batch.group_offsets.end());
  for (size_t index = 0; index < schema.columns.size(); ++index) {
    if (!schema.columns[index].ragged()) continue;
    const int64_t* const given = batch.columns[index].offsets;
    int64_t* const offsets = out.offsets_of(schema.columns[index].ragged_index);
    std::copy_n(given, batch.real_rows, offsets);
    std::fill(offsets + batch.real_rows, offsets + batch.rows + 1, given[batch.real_rows]);
  }
  out.lay_out(schema);
  for (size_t index = 0; index < schema.columns.size(); ++index) {
    const Column& column = schema.columns[index];
    const size_t count = shape_of(column, batch.columns[index], batch.real_rows).size();
    const auto fill = [&, span = out.spans[index]](auto* buffer) {
      const auto copy = [&](auto* values) {
        return std::copy_n(values, count, buffer + span.first);
      };
      std::fill(std::visit(copy, batch.columns[index].values), buffer + span.second, 0);
    };
    if (column.kind == kId) fill(out.ids.items.get());
    if (column.kind == kFloat) fill(out.floats.items.get());
    if (column.kind == kText) fill(out.text.items.get());
  }
  return out;
}

}  // namespace

BatchView view_of(const Schema& schema, const Columns& columns) {
  const std::vector<int64_t>& groups = columns.group_offsets;
  BatchView batch{
      {}, columns.real_rows, columns.rows, Integers::borrowed(groups.data(), groups.size())};
  for (const Column& column : schema.columns) {
    const size_t start = columns.spans[batch.columns.size()].first;
    ColumnView& view = batch.columns.emplace_back();
    if (column.kind == kId) view.values = columns.ids.items.get() + start;
    if (column.kind == kFloat) view.values = columns.floats.items.get() + start;
    if (column.kind == kText) view.values = columns.text.items.get() + start;
    view.offsets = column.ragged() ? columns.offsets_of(column.ragged_index) : nullptr;
  }
  return batch;
}

size_t Program::read(size_t column) { return add(Read{column}); }

size_t Program::read_group_offsets() { return add(ReadGroupOffsets{}); }

size_t Program::constant(Values values) { return add(std::move(values)); }

size_t Program::call(const std::string& operation, std::vector<size_t> operands) {
  for (size_t operand : operands) last_uses_.at(operand) = nodes_.size();
  return add(Call{kOperations.at(operation), std::move(operands)});
}

size_t Program::add(Node node) {
  nodes_.push_back(std::move(node));
  last_uses_.push_back(kOutput);
  return nodes_.size() - 1;
}

void Program::set_output(std::shared_ptr<const Schema> schema,
                         std::vector<std::pair<bool, size_t>> sources) {
  if (sources.size() != schema->columns.size()) throw std::invalid_argument("a column is missing");
  for (const auto& [is_computed, index] : sources) {
    if (is_computed) last_uses_.at(index) = kOutput;
  }
  output_ = std::move(schema);
  sources_ = std::move(sources);
}

Columns Program::run(const BatchView& batch) const {
  std::vector<Values> results;
  results.reserve(nodes_.size());
  for (const Node& node : nodes_) {
    results.push_back(result_of(node, batch, results));
    const auto* const call = std::get_if<Call>(&node);
    if (!call) continue;
    // Later results then get memory that is still in the cache.
    for (size_t operand : call->operands) {
      if (last_uses_[operand] == results.size() - 1) results[operand] = {};
    }
  }
  BatchView output{{}, batch.real_rows, batch.rows, batch.group_offsets};
  for (const auto& [is_computed, index] : sources_) {
    output.columns.push_back(is_computed ? view_of(results.at(index)) : batch.columns.at(index));
  }
  return assemble(*output_, output);
}

Values Program::result_of(const Node& node, const BatchView& batch,
                          const std::vector<Values>& done) const {
  if (const auto* constant = std::get_if<Values>(&node)) return *constant;
  if (const auto* read = std::get_if<Read>(&node)) {
    return values_of(input_->columns.at(read->column), batch.columns[read->column],
                     batch.real_rows);
  }
  if (const auto* call = std::get_if<Call>(&node)) {
    Operands operands;
    for (size_t number : call->operands) operands.push_back(&done.at(number));
    return call->operation(operands);
  }
  if (!batch.group_offsets.size()) throw std::logic_error("the rows are not grouped");
  const Shape shape = Shape::dense(batch.group_offsets.size(), 1);
  return {shape, batch.group_offsets};
}

}  // namespace fleetfeed
