// The columns that every row of a dataset has.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <vector>

#include "core/float_codes.h"
#include "core/row_form.h"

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

// What a row's form says about its parts, under one schema.
struct FormSizes {
  bool is_possible;
  bool is_fixed;                 // Whether all such rows have one size, and need no other check.
  uint32_t codes_at, values_at;  // From the start of the lengths.
  uint64_t known_values;         // The bytes of those values that no length or code decides.
};

struct Schema {
  std::vector<Column> columns;
  std::vector<uint32_t> stored_order;  // Column indices, grouped by kind.
  uint32_t ragged_count = 0;
  std::vector<Kind> ragged_kinds;
  // How many values of each kind a row has if all its lengths are 1, which is the common case.
  uint64_t single_counts[3] = {};
  bool has_units = false;
  // Whether all rows have the same number of floats, and one that can have codes.
  bool has_codable_floats = false;
  // Whether the ragged columns are all sparse ids, and so few that a word has a bit for each.
  bool has_id_bitmap = false;
  uint64_t bitmap_mask = 0, codes_mask = 0;  // The bits of those words that mean something.
  std::array<FormSizes, 256> form_sizes;     // By RowForm::byte.
  // If set, each row is a group, whose one text column holds rows of this schema back to back.
  std::shared_ptr<const Schema> members;

  static Schema of_groups(std::shared_ptr<Schema> members) {
    Schema groups({{kText, 0}});
    groups.members = std::move(members);
    return groups;
  }

  explicit Schema(std::vector<Column> declared)
      : columns(std::move(declared)), stored_order(columns.size()) {
    uint64_t dense_counts[3] = {};
    for (Column& column : columns) {
      if (column.ragged())
        column.ragged_index = ragged_count++, ragged_kinds.push_back(column.kind);
      dense_counts[column.kind] += column.width;
      single_counts[column.kind] += column.ragged() ? 1 : column.width;
      has_units |= column.unit != 0;
    }
    const auto has = [&](auto test) { return std::any_of(columns.begin(), columns.end(), test); };
    has_codable_floats = single_counts[kFloat] >= kMinCodedFloats &&
                         single_counts[kFloat] <= kMaxCodedFloats &&
                         !has([](const Column& c) { return c.ragged() && c.kind == kFloat; });
    has_id_bitmap = ragged_count <= 64 && !has_units &&
                    !has([](const Column& c) { return c.ragged() && c.kind != kId; });
    if (has_id_bitmap) bitmap_mask = bit_mask(ragged_count);
    if (has_codable_floats) codes_mask = bit_mask(2 * single_counts[kFloat]);
    for (size_t byte = 0; byte < form_sizes.size(); ++byte) {
      form_sizes[byte] = sizes_of(RowForm(byte), dense_counts);
    }
    std::iota(stored_order.begin(), stored_order.end(), 0);
    std::stable_sort(stored_order.begin(), stored_order.end(),
                     [&](uint32_t a, uint32_t b) { return columns[a].kind < columns[b].kind; });
  }

 private:
  FormSizes sizes_of(RowForm form, const uint64_t* dense_counts) const {
    const bool has_codes = form.has_float_codes();
    if (form.id_width() < 1 || form.id_width() > 8 || form.length_form() > kLengthsAreBits ||
        (has_codes && !has_codable_floats)) {
      return {};
    }
    const bool is_fixed = form.length_form() == kLengthsAreOnes && !has_codes && !has_units;
    const uint64_t* const counts = is_fixed ? single_counts : dense_counts;
    const uint32_t lengths = form.bytes_of_lengths(ragged_count);
    const uint32_t codes = has_codes ? bytes_of_codes(counts[kFloat]) : 0;
    const uint64_t floats = has_codes ? 0 : counts[kFloat] * sizeof(float);
    return {true, is_fixed, lengths, lengths + codes,
            counts[kId] * form.id_width() + floats + counts[kText]};
  }
};

}  // namespace fleetfeed
