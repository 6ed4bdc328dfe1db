// Parses columns that are in memory, as Arrow and numpy hold them.
#pragma once

#include "parse/named.h"

namespace fleetfeed {

struct TableColumn {
  enum Type { kSigned, kUnsigned, kFloat32, kFloat64, kString } type;
  const uint8_t* values;       // For strings, all their bytes.
  const int64_t* string_ends;  // Where each string begins, and the last ends.
  const bool* valid;           // By value; null if all are.
  const int64_t* offsets;      // Each row's values; null if each has one.
};

class TableParser : public NamedParser {
 public:
  using NamedParser::NamedParser;

  // `columns[i]` lists the columns that feed input i.
  void parse(const std::vector<std::vector<TableColumn>>& columns, size_t rows) {
    if (columns.size() != inputs_.size()) throw std::invalid_argument("columns are missing");
    for (line_ = 0; line_ < rows; ++line_) {
      try {
        write_instance([&](const Input& input, size_t index) {
          for (const TableColumn& column : columns[index]) add_row(input, column);
        });
      } catch (BadLine& bad) {
        skip_or_rethrow(bad);
      }
    }
  }

 private:
  void add_row(const Input& input, const TableColumn& column) {
    if (!column.offsets) {
      const bool missing = column.valid && !column.valid[line_];
      return missing ? add_missing(input) : add_value(input, column, line_);
    }
    for (int64_t at = column.offsets[line_]; at < column.offsets[line_ + 1]; ++at) {
      if (column.valid && !column.valid[at]) reject(&input, "a list holds a null");
      add_value(input, column, at);
    }
  }

  void add_value(const Input& input, const TableColumn& column, size_t at) {
    if (column.type == TableColumn::kString) {
      const auto* text = reinterpret_cast<const char*>(column.values);
      const std::string_view value =
          between(text + column.string_ends[at], text + column.string_ends[at + 1]);
      if (input.kind == kFloat) reject(&input, "expected a float, found the string", value);
      // An empty string counts as missing, so that a table gives the same rows as its CSV file.
      return value.empty() && !column.offsets ? add_missing(input) : add_string(input, value);
    }
    if (input.kind == kText) throw std::invalid_argument("a text field needs strings");
    if (column.type == TableColumn::kFloat32) {
      return add_real(input, load<float>(column.values + at * sizeof(float)), 0x1p24);
    }
    const uint8_t* const value = column.values + at * sizeof(uint64_t);
    if (column.type == TableColumn::kFloat64) return add_real(input, load<double>(value), 0x1p53);
    if (input.kind == kId) return instance_.ids.push_back(load<uint64_t>(value));
    const bool is_signed = column.type == TableColumn::kSigned;
    instance_.floats.push_back(is_signed ? float(load<int64_t>(value)) : load<uint64_t>(value));
  }

  // From `inexact_from` on, the column's type does not hold every integer.
  void add_real(const Input& input, double value, double inexact_from) {
    constexpr double kFloatOverflow = 0x1.ffffffp127;
    if (input.kind == kFloat) {
      if (std::isfinite(value) && std::abs(value) >= kFloatOverflow) {
        reject(&input, wrong_value(input, ParseStatus::kOutOfRange), text_of(value));
      }
      return instance_.floats.push_back(value);
    }
    if (value != std::trunc(value)) {
      reject(&input, wrong_value(input, ParseStatus::kMalformed), text_of(value));
    }
    if (std::abs(value) >= inexact_from) {
      reject(&input, "a column of floats may have rounded an id as large as", text_of(value));
    }
    instance_.ids.push_back(int64_t(value));
  }

  static std::string text_of(double value) {
    char text[32];
    return {text, size_t(std::snprintf(text, sizeof text, "%.15g", value))};
  }
};

}  // namespace fleetfeed
