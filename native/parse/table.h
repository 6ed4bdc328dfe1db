// Parses columns that are in memory, as Arrow and numpy hold them.
#pragma once

#include "parse/cells.h"

namespace fleetfeed {

struct TableColumn {
  enum Type { kAbsent, kSigned, kUnsigned, kFloat32, kFloat64, kSeconds, kString } type = kAbsent;
  const uint8_t* values = nullptr;       // For strings, all their bytes.
  const int64_t* string_ends = nullptr;  // Where each string begins, and the last ends.
  const bool* valid = nullptr;           // By value; null if all are.
  const int64_t* offsets = nullptr;      // Each row's values; null if each has one.
};

class TableParser : public CellParser {
 public:
  // With `hashes_strings`, even an id slot that is not hashed takes the hashes of strings.
  TableParser(std::shared_ptr<RowWriter> writer, std::vector<Target> targets, CellRules rules,
              bool hashes_strings)
      : CellParser(std::move(writer), std::move(targets), std::move(rules)),
        string_targets_(targets_) {
    for (Target& target : string_targets_) {
      target.hashed |= hashes_strings && target.kind == kId && !target.holds_only_times;
    }
  }

  // `lines` gives each row's line for errors, unless it is null.
  void parse(const std::vector<TableColumn>& columns, size_t rows, const int64_t* lines) {
    if (columns.size() != column_count_) throw std::invalid_argument("columns are missing");
    for (size_t row = 0; row < rows; ++row) {
      line_ = lines ? lines[row] : row;
      try {
        write_instance([&](const Target& target, size_t column) {
          const TableColumn& cells = columns[column];
          const bool is_there = cells.offsets || !cells.valid || cells.valid[row];
          if (cells.type == TableColumn::kAbsent || !is_there) return false;
          add_row(target, cells, row);
          return true;
        });
      } catch (BadLine& bad) {
        skip_or_rethrow(bad);
      }
    }
  }

  // For a line from which no row could be made.
  void refuse_line(uint64_t line, const std::string& problem, std::string_view text) {
    try {
      throw BadLine{line, -1, problem, "", excerpt(text)};
    } catch (BadLine& bad) {
      skip_or_rethrow(bad);
    }
  }

 private:
  void add_row(const Target& target, const TableColumn& column, size_t row) {
    if (!column.offsets) {
      if (column.type != TableColumn::kString) return add_number(target, column, row);
      return add_string_cell(string_targets_[target.index], string_at(column, row));
    }
    if (column.offsets[row] == column.offsets[row + 1]) add_empty_list(target);
    for (int64_t at = column.offsets[row]; at < column.offsets[row + 1]; ++at) {
      if (column.valid && !column.valid[at]) {
        add_missing(target);
      } else if (column.type == TableColumn::kString) {
        add_item(string_targets_[target.index], string_at(column, at), false);
      } else {
        add_number(target, column, at);
      }
    }
  }

  // Arrow's strings have no padding, which only numbers need.
  void add_string_cell(const Target& target, std::string_view cell) {
    target.takes_text() ? add_cell(target, cell, false) : add_any_cell(target, cell, false);
  }

  static std::string_view string_at(const TableColumn& column, size_t at) {
    const auto* text = reinterpret_cast<const char*>(column.values);
    return between(text + column.string_ends[at], text + column.string_ends[at + 1]);
  }

  void add_number(const Target& target, const TableColumn& column, size_t at) {
    if (column.type == TableColumn::kFloat32) {
      return add_real(target, load<float>(column.values + at * sizeof(float)), 0x1p24);
    }
    const uint8_t* const value = column.values + at * sizeof(uint64_t);
    if (column.type == TableColumn::kSigned) return add_integer(target, load<int64_t>(value));
    if (column.type == TableColumn::kUnsigned) return add_integer(target, load<uint64_t>(value));
    if (column.type == TableColumn::kFloat64) return add_real(target, load<double>(value), 0x1p53);
    if (target.kind != kId || target.hashed) {
      throw std::invalid_argument("it holds times, which need an int64 slot that is not hashed");
    }
    instance_.ids.push_back(load<uint64_t>(value));
  }

  std::vector<Target> string_targets_;
};

}  // namespace fleetfeed
