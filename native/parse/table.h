// Parses columns that are in memory, as Arrow and numpy hold them.
#pragma once

#include "parse/cells.h"

namespace fleetfeed {

struct TableColumn {
  enum Type { kAbsent, kSigned, kUnsigned, kFloat32, kFloat64, kTime, kString, kBinary, kDecimal };

  Type type = kAbsent;
  const uint8_t* values = nullptr;       // For the last three types, all their bytes.
  const int64_t* string_ends = nullptr;  // Where each string begins, and the last ends.
  const bool* valid = nullptr;           // By value; null if all are.
  const int64_t* offsets = nullptr;      // Each row's values; null if each has one.
  int64_t nanos_per_tick = 0;            // Of times.
  const bool* has_list = nullptr;        // By row; null if all have.

  bool has_cell(size_t row) const {
    const bool* const present = offsets ? has_list : valid;
    return type != kAbsent && (!present || present[row]);
  }
};

class TableParser : public CellParser {
 public:
  using CellParser::CellParser;

  void parse(const std::vector<TableColumn>& columns, size_t rows) {
    if (columns.size() != column_count_) throw std::invalid_argument("columns are missing");
    for (size_t row = 0; row < rows; ++row) {
      line_ = row;
      try {
        write_instance([&](const Target& target, size_t column) {
          if (!columns[column].has_cell(row)) return false;
          add_row(target, columns[column], row);
          return true;
        });
      } catch (BadLine& bad) {
        skip_or_rethrow(bad);
      }
    }
  }

 private:
  void add_row(const Target& target, const TableColumn& column, size_t row) {
    is_whole_cell_ = !column.offsets;
    if (is_whole_cell_) return add_at(target, column, row);
    if (column.offsets[row] == column.offsets[row + 1]) add_empty_list(target);
    for (int64_t at = column.offsets[row]; at < column.offsets[row + 1]; ++at) {
      column.valid && !column.valid[at] ? add_missing(target) : add_at(target, column, at);
    }
  }

  [[gnu::always_inline]] void add_at(const Target& target, const TableColumn& column, size_t at) {
    if (column.type == TableColumn::kSigned)
      return add_integer(target, value_at<int64_t>(column, at));
    if (column.type == TableColumn::kFloat32)
      return add_real(target, value_at<float>(column, at), 0x1p24);
    if (column.type == TableColumn::kFloat64)
      return add_real(target, value_at<double>(column, at), 0x1p53);
    if (column.type == TableColumn::kUnsigned)
      return add_integer(target, value_at<uint64_t>(column, at));
    if (column.type == TableColumn::kTime) {
      const __int128_t nanos = __int128_t{value_at<int64_t>(column, at)} * column.nanos_per_tick;
      return add_time(target, floor_divided(nanos, 1000));
    }
    const auto* const bytes = reinterpret_cast<const char*>(column.values);
    const auto text = between(bytes + column.string_ends[at], bytes + column.string_ends[at + 1]);
    if (column.type == TableColumn::kDecimal) return add_decimal(target, text);
    if (column.type == TableColumn::kBinary && is_opaque(target, text)) {
      return target.is_hashed() ? add_bytes(target, text) : add_value(target, text, Form::kString);
    }
    is_whole_cell_ ? add_string_cell(target, text) : add_item(target, text, Form::kString);
  }

  template <class T>
  static T value_at(const TableColumn& column, size_t at) {
    return load<T>(column.values + at * sizeof(T));
  }
};

}  // namespace fleetfeed
