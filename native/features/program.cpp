#include "features/program.h"

#include <map>

#include "core/strings.h"
#include "features/arithmetic.h"
#include "features/categories.h"
#include "features/checks.h"
#include "features/negatives.h"

namespace fleetfeed {
namespace {

using In = const Program::Operands&;

constexpr size_t kOutput = SIZE_MAX;
// A part has as many rows as its values leave room for.
constexpr size_t kMostPartRows = 4096, kPartBytes = 8 << 20;
// Ragged results that are larger, and not just as large as their input, are computed twice: for
// their lengths, and then into their place. So they are never held twice.
constexpr size_t kMostKeptBytes = 24 << 20;

size_t number_in(const Values* constant) { return constant->integers()[0]; }

// The operands are the rows' keys, five constants, and whatever the rows exclude.
Values negatives(In in) {
  const size_t salt = number_in(in.at(1)), width = number_in(in.at(2));
  Sampler sampler(in.at(3)->integers(), in.at(4)->integers(), number_in(in.at(5)));
  return sampler.draw(in[0]->integers(), salt, width, {in.begin() + 6, in.end()});
}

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
    {"checked_seconds", UNARY(int64_t, checked_seconds(a))},
    {"checked_ids", UNARY(double, checked_id(a))},
    {"checked_unit", [](In in) { return checked_unit(*in.at(0), number_in(in.at(1))); }},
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
    {"look_up", [](In in) { return look_up(*in.at(0), *in.at(1)->table); }},
    {"bucketize", [](In in) { return bucketize(*in.at(0), *in.at(1)); }},
    {"gather", [](In in) { return gather(*in.at(0), *in.at(1)); }},
    {"cross", [](In in) { return cross({in.begin() + 1, in.end()}, number_in(in.at(0))); }},
    {"where", [](In in) { return values_where(*in.at(0), *in.at(1)); }},
    {"negatives", negatives},
};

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

Shape shape_of(const Column& column, const int64_t* offsets, size_t rows) {
  if (!column.ragged()) return Shape::dense(rows, column.width);
  if (offsets[0] == 0) return {rows, 0, Integers::borrowed(offsets, rows + 1)};
  const Integers from_zero(rows + 1);
  std::transform(offsets, offsets + rows + 1, from_zero.begin(),
                 [before = offsets[0]](int64_t offset) { return offset - before; });
  return {rows, 0, from_zero};
}

Values values_of(const Column& column, ColumnView view, RowSpan rows) {
  if (column.ragged()) view.offsets += rows.first;
  if (column.strings) return ids_of_strings(view, rows.size(), *column.strings);
  const Shape shape = shape_of(column, view.offsets, rows.size());
  const size_t start = column.ragged() ? view.offsets[0] : rows.first * column.width;
  if (column.kind == kId) {
    return {shape, Integers::borrowed(std::get<const int64_t*>(view.values) + start, shape.size())};
  }
  const Reals reals(shape.size());
  std::copy_n(std::get<const float*>(view.values) + start, shape.size(), reals.begin());
  return {shape, reals};
}

ColumnView view_of(const Values& values) {
  const auto view = [&](const auto& items) {
    return ColumnView{items.begin(), values.shape.offsets.begin()};
  };
  return std::visit(view, values.items);
}

const Integers& group_offsets_of(const BatchView& batch, const char* refusal) {
  if (!batch.group_offsets.size()) throw FeatureError(refusal);
  return batch.group_offsets;
}

// A request's own rows add nothing to a history.
Values no_values(size_t rows, const Past& like) {
  const Shape shape = Shape::ragged(rows, [](size_t) { return 0; });
  return std::visit(
      [&](const auto& items) { return Values{shape, std::decay_t<decltype(items)>(0)}; },
      like.items);
}

Values moments_of(const BatchView& batch, RowSpan rows, std::optional<size_t> order_column) {
  if (batch.past) {
    const Integers moments(rows.size());
    std::fill(moments.begin(), moments.end(), kSameMoment);
    if (rows.first == 0 && rows.end) moments[0] = kLaterMoment;
    return {Shape::dense(rows.size(), 1), moments};
  }
  const auto order_of = [&](size_t row) {
    const ColumnView& view = batch.columns.at(*order_column);
    if (view.offsets && view.offsets[row + 1] != view.offsets[row] + 1) {
      throw FeatureError("each row must have exactly one value of order_by");
    }
    return std::get<const int64_t*>(view.values)[view.offsets ? view.offsets[row] : row];
  };
  const auto moment_of = [&](size_t row, size_t group_start, size_t) {
    if (row == group_start) return kNewGroup;
    if (!order_column || order_of(row) > order_of(row - 1)) return kLaterMoment;
    if (order_of(row) == order_of(row - 1)) return kSameMoment;
    throw FeatureError("the rows of each group must rise by order_by: sort them");
  };
  const char* const refusal = "a history needs past=, which may be empty, or group_offsets=";
  return by_group(group_offsets_of(batch, refusal), rows.first, rows.size(), moment_of);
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

template <class Kind>
size_t Program::add(Kind node) {
  nodes_.emplace_back(std::move(node));
  last_uses_.push_back(kOutput);
  return nodes_.size() - 1;
}

size_t Program::read(size_t column) {
  return add([column, layout = input_->columns.at(column)](const BatchView& batch, RowSpan rows) {
    return values_of(layout, batch.columns[column], rows);
  });
}

size_t Program::constant(Values values) { return add(std::move(values)); }

size_t Program::call(const std::string& operation, std::vector<size_t> operands) {
  for (size_t operand : operands) last_uses_.at(operand) = nodes_.size();
  return add(Call{kOperations.at(operation), std::move(operands)});
}

size_t Program::moments(std::optional<size_t> order_column) {
  return add(
      [=](const BatchView& batch, RowSpan rows) { return moments_of(batch, rows, order_column); });
}

size_t Program::history(size_t operand, size_t moments, size_t most) {
  last_uses_.at(operand) = last_uses_.at(moments) = nodes_.size();
  return add(History{operand, moments, most, histories_++});
}

size_t Program::later_rows() {
  return add([](const BatchView& batch, RowSpan rows) {
    const char* const refusal = "a request has no later_rows: select the other features";
    return by_group(group_offsets_of(batch, refusal), rows.first, rows.size(),
                    [](size_t row, size_t, size_t end) { return end - row - 1; });
  });
}

size_t Program::keys() {
  return add([](const BatchView& batch, RowSpan rows) {
    if (batch.keys.size() != batch.real_rows) throw std::logic_error("the rows have no keys");
    return Values{Shape::dense(rows.size(), 1),
                  Integers::borrowed(batch.keys.begin() + rows.first, rows.size())};
  });
}

void Program::set_output(std::shared_ptr<const Schema> schema,
                         std::vector<std::pair<bool, size_t>> sources) {
  if (sources.size() != schema->columns.size()) throw std::invalid_argument("a column is missing");
  for (size_t column = 0; column < sources.size(); ++column) {
    const auto [is_computed, index] = sources[column];
    (is_computed ? computed_ : copied_).emplace_back(column, index);
    if (!is_computed) continue;
    last_uses_.at(index) = kOutput;
    computes_lengths_ |= schema->columns[column].ragged();
  }
  output_ = std::move(schema);
  note_needs();
}

void Program::note_needs() {
  for_past_ = for_request_ = std::vector<bool>(nodes_.size());
  for (auto [column, node] : computed_) for_request_[node] = true;
  for (size_t node = nodes_.size(); node--;) {
    if (const auto* call = std::get_if<Call>(&nodes_[node])) {
      for (size_t operand : call->operands) {
        if (for_past_[node]) for_past_[operand] = true;
        if (for_request_[node]) for_request_[operand] = true;
      }
    } else if (const auto* back = std::get_if<History>(&nodes_[node])) {
      for_past_[node] = for_past_[back->operand] = for_past_[back->moments] = true;
      for_request_[back->moments] = true;
    }
  }
}

template <class Use>
Program::Pasts Program::for_each_part(const BatchView& batch, const std::vector<bool>* wanted,
                                      Pasts pasts, Room& room, Use use) const {
  const size_t whole = room.size;
  size_t first = 0, most_rows = kMostPartRows;
  while (true) {
    const RowSpan rows{first, std::min(first + most_rows, batch.real_rows)};
    const size_t before = room.peak = room.taken;
    const bool can_shrink = rows.size() > 1;
    room.size = std::max(before + kPartBytes, can_shrink ? 0 : whole);
    Part part;
    try {
      Pasts later = pasts;
      part = computed(batch, wanted, rows, later);
      pasts = std::move(later);
    } catch (const NoRoom& lack) {
      if (!can_shrink) throw;
      most_rows = std::max<size_t>(1, rows.size() * kPartBytes / (lack.needed - before) / 2);
      continue;
    }
    room.size = whole;
    if (room.peak - before < kPartBytes / 4) most_rows = std::min(2 * most_rows, kMostPartRows);
    use(std::move(part));
    if ((first = rows.end) == batch.real_rows) return pasts;
  }
}

Program::Pasts Program::pasts_before(const BatchView& batch, Room& room) const {
  if (!histories_ || !batch.past) return Pasts(histories_);
  BatchView past = *batch.past;
  const int64_t one_group[] = {0, int64_t(past.real_rows)};
  past.group_offsets = Integers::borrowed(one_group, 2);
  return for_each_part(past, &for_past_, Pasts(histories_), room, [](const Part&) {});
}

Columns Program::run(const BatchView& batch, Room& room) const {
  const Pasts pasts = pasts_before(batch, room);
  const std::vector<bool>* const wanted = batch.past ? &for_request_ : nullptr;
  const RowSpan all{0, batch.real_rows};
  Assembler out(*output_, batch.real_rows, batch.rows);
  for (auto [column, source] : copied_) out.measure(column, batch.columns.at(source), all);

  std::vector<Part> kept;
  if (computes_lengths_) {
    const size_t before = room.taken;
    size_t bytes = 0;
    for_each_part(batch, wanted, pasts, room, [&](Part part) {
      for (size_t i = 0; i < computed_.size(); ++i) {
        bytes += out.measure(computed_[i].first, view_of(part.results[i]), part.rows);
        part.results[i].shape = {};  // The output has it now.
      }
      if (bytes > room.size) throw NoRoom{before + size_t(double(bytes) * all.end / part.rows.end)};
      const bool has_all = part.rows.first == 0 || !kept.empty();
      kept.push_back(std::move(part));
      if (!has_all || room.taken > kMostKeptBytes + 2 * before) kept.clear();
    });
  }

  out.lay_out();
  for (auto [column, source] : copied_) out.copy(column, batch.columns[source], all);
  const auto copy = [&](const Part& part) {
    for (size_t i = 0; i < computed_.size(); ++i) {
      out.copy(computed_[i].first, view_of(part.results[i]), part.rows);
    }
  };
  if (kept.empty()) for_each_part(batch, wanted, pasts, room, copy);
  for (const Part& part : kept) copy(part);
  Columns columns = std::move(out).finish();
  columns.group_offsets.assign(batch.group_offsets.begin(), batch.group_offsets.end());
  return columns;
}

Program::Part Program::computed(const BatchView& batch, const std::vector<bool>* wanted,
                                RowSpan rows, Pasts& pasts) const {
  std::vector<Values> done;
  done.reserve(nodes_.size());
  // Later results then get memory that is still in the cache.
  const auto free_if_spent = [&](size_t operand) {
    if (last_uses_[operand] == done.size() - 1) done[operand] = {};
  };
  Operands operands;
  for (const Node& node : nodes_) {
    if (wanted && !(*wanted)[done.size()]) {
      done.emplace_back();
    } else if (const auto* call = std::get_if<Call>(&node)) {
      operands.clear();
      for (size_t number : call->operands) operands.push_back(&done.at(number));
      done.push_back(call->operation(operands));
      for (size_t number : call->operands) free_if_spent(number);
    } else if (const auto* source = std::get_if<Source>(&node)) {
      done.push_back((*source)(batch, rows));
    } else if (const auto* back = std::get_if<History>(&node)) {
      const Integers& moments = done.at(back->moments).integers();
      Past& past = pasts[back->past];
      const Values& added = batch.past ? no_values(rows.size(), past) : done.at(back->operand);
      done.push_back(fleetfeed::history(added, back->most, moments, past));
      free_if_spent(back->operand);
    } else {
      done.push_back(std::get<Values>(node));
    }
  }
  Part part{rows, {}};
  for (auto [column, node] : computed_) part.results.push_back(done[node]);
  return part;
}

}  // namespace fleetfeed
