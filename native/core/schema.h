// The columns that every row of a dataset has.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <vector>

#include "core/float_codes.h"

namespace fleetfeed {

enum Kind : uint8_t { kId, kFloat, kText };
constexpr uint32_t kValueSize[] = {sizeof(uint64_t), sizeof(float), 1};  // In bytes, unpacked.

struct Column {
  Kind kind;
  uint32_t width;     // Values per row; 0 for a ragged column.
  uint32_t unit = 0;  // If not 0, the column is ragged but holds whole dense items of this width.
  uint64_t buckets = 0;  // If not 0, a batch has the ids modulo this.
  // For a text column that is a slot of strings: how many a row has, or 0 if that varies.
  std::optional<uint32_t> strings = {};
  uint32_t ragged_index = 0;  // Its index among the ragged columns.

  bool ragged() const { return width == 0; }
  bool sparse() const { return ragged() && !unit && kind != kText; }
  bool is_line_field() const { return kind == kText && !strings; }
};

struct Schema {
  std::vector<Column> columns;
  std::vector<uint32_t> stored_order;  // Column indices, grouped by kind.
  uint32_t ragged_count = 0;
  // How many values of each kind a row has if all its lengths are 1, which is the common case.
  uint64_t single_counts[3] = {};
  bool has_units = false;
  // Whether all rows have the same number of floats, and so few that they can have codes.
  bool has_codable_floats = false;
  // Whether the ragged columns are all sparse ids, and so few that a word has a bit for each.
  bool has_id_bitmap = false;
  // If set, each row is a group, whose one text column holds rows of this schema back to back.
  std::shared_ptr<const Schema> members;

  static Schema of_groups(std::shared_ptr<Schema> members) {
    Schema groups({{kText, 0}});
    groups.members = std::move(members);
    return groups;
  }

  explicit Schema(std::vector<Column> declared)
      : columns(std::move(declared)), stored_order(columns.size()) {
    for (Column& column : columns) {
      if (column.ragged()) column.ragged_index = ragged_count++;
      single_counts[column.kind] += column.ragged() ? 1 : column.width;
      has_units |= column.unit != 0;
    }
    const auto has = [&](auto test) { return std::any_of(columns.begin(), columns.end(), test); };
    has_codable_floats = single_counts[kFloat] && single_counts[kFloat] <= kMaxCodedFloats &&
                         !has([](const Column& c) { return c.ragged() && c.kind == kFloat; });
    has_id_bitmap = ragged_count <= 64 && !has_units &&
                    !has([](const Column& c) { return c.ragged() && c.kind != kId; });
    std::iota(stored_order.begin(), stored_order.end(), 0);
    std::stable_sort(stored_order.begin(), stored_order.end(),
                     [&](uint32_t a, uint32_t b) { return columns[a].kind < columns[b].kind; });
  }
};

}  // namespace fleetfeed
