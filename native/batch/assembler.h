// Puts a batch together from columns that come in parts of consecutive rows.
#pragma once

#include <variant>

#include "batch/transpose.h"

namespace fleetfeed {

// Some rows of one column, in memory that someone else owns.
struct ColumnView {
  std::variant<const int64_t*, const float*, const uint8_t*, const double*> values;
  const int64_t* offsets;  // From 0. Null if the column is dense.
};

struct RowSpan {
  size_t first, end;

  size_t size() const { return end - first; }
};

// Every real row is first measured, in order, and after `lay_out` copied. The others stay blank.
class Assembler {
 public:
  Assembler(const Schema& schema, size_t real_rows, size_t rows)
      : schema_(schema), out_(schema, real_rows, rows) {
    for (size_t index = 0; index < schema.ragged_count; ++index) out_.offsets_of(index)[0] = 0;
  }

  // Returns the bytes of the values. Dense columns need no measuring.
  size_t measure(size_t index, const ColumnView& view, RowSpan rows) {
    const Column& column = schema_.columns[index];
    if (column.ragged()) {
      int64_t* const offsets = out_.offsets_of(column.ragged_index) + rows.first;
      std::transform(view.offsets, view.offsets + rows.size() + 1, offsets,
                     [before = offsets[0]](int64_t offset) { return before + offset; });
    }
    return (start_of(column, rows.end) - start_of(column, rows.first)) * kValueSize[column.kind];
  }

  void lay_out() {
    for (size_t index = 0; index < schema_.ragged_count; ++index) {
      int64_t* const last = out_.offsets_of(index) + out_.real_rows;
      std::fill(last + 1, last + 1 + out_.rows - out_.real_rows, *last);
    }
    out_.lay_out(schema_);
  }

  void copy(size_t index, const ColumnView& view, RowSpan rows) {
    const Column& column = schema_.columns[index];
    const size_t start = start_of(column, rows.first), count = start_of(column, rows.end) - start;
    const auto fill = [&, span = out_.spans[index]](auto* buffer) {
      const auto copy = [&](auto* values) {
        return std::copy_n(values, count, buffer + span.first + start);
      };
      auto* const end = std::visit(copy, view.values);
      if (rows.end == out_.real_rows) std::fill(end, buffer + span.second, 0);
    };
    if (column.kind == kId) fill(out_.ids.items.get());
    if (column.kind == kFloat) fill(out_.floats.items.get());
    if (column.kind == kText) fill(out_.text.items.get());
  }

  Columns finish() && { return std::move(out_); }

 private:
  size_t start_of(const Column& column, size_t row) const {
    return column.ragged() ? out_.offsets_of(column.ragged_index)[row] : row * column.width;
  }

  const Schema& schema_;
  Columns out_;
};

}  // namespace fleetfeed
