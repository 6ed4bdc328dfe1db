// The packed row: one instance, the same bytes in memory and on the wire.
//
//   u64  number    identifies the instance; see Numbering
//   u32  size      of the whole row
//   u8   widths    bytes per id (1 to 8) | bytes per length (0 to 4) << 4
//   lengths        one per ragged column; a width of 0 says that all are 1
//   values         ids, then float32s, then text, each in Schema::stored order
#pragma once

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "core/bytes.h"

namespace fleetfeed {

constexpr size_t kSizeAt = 8, kWidthsAt = 12, kHeaderSize = 13;
constexpr size_t kMaxRowSize = size_t{1} << 30;

enum Kind : uint8_t { kId, kFloat, kText };
constexpr uint32_t kValueSize[] = {sizeof(uint64_t), sizeof(float), 1};  // Before packing.

struct Column {
  Kind kind;
  uint32_t width;     // Values per row; 0 for a ragged column.
  uint32_t unit = 0;  // If not 0, the column is ragged but holds whole dense items of this width.
  uint64_t buckets = 0;  // If not 0, a batch has the ids modulo this.
  uint32_t ragged_index = 0;

  bool ragged() const { return width == 0; }
  bool sparse() const { return ragged() && !unit && kind != kText; }
};

struct Schema {
  std::vector<Column> columns;
  std::vector<uint32_t> stored;  // Column indices, grouped by kind.
  uint32_t ragged_count = 0;
  // By kind, the values of a row whose lengths are all 1, as most are in many data sets.
  uint64_t single_counts[3] = {};
  bool has_units = false;

  explicit Schema(std::vector<Column> declared)
      : columns(std::move(declared)), stored(columns.size()) {
    for (Column& column : columns) {
      if (column.ragged()) column.ragged_index = ragged_count++;
      single_counts[column.kind] += column.ragged() ? 1 : column.width;
      has_units |= column.unit != 0;
    }
    std::iota(stored.begin(), stored.end(), 0);
    std::stable_sort(stored.begin(), stored.end(),
                     [&](uint32_t a, uint32_t b) { return columns[a].kind < columns[b].kind; });
  }
};

class Row {
 public:
  Row() = default;
  explicit Row(const uint8_t* data) : data_(data) {}

  const uint8_t* data() const { return data_; }
  uint64_t number() const { return load<uint64_t>(data_); }
  uint32_t size() const { return load<uint32_t>(data_ + kSizeAt); }
  unsigned id_width() const { return data_[kWidthsAt] & 15; }
  unsigned length_width() const { return data_[kWidthsAt] >> 4; }

  uint32_t length(size_t ragged_index) const {
    const unsigned width = length_width();
    if (width == 0) return 1;
    return load<uint32_t>(data_ + kHeaderSize + ragged_index * width) & byte_mask(width);
  }

  uint32_t count(const Column& column) const {
    return column.ragged() ? length(column.ragged_index) : column.width;
  }

  size_t values_at(const Schema& schema) const {
    return kHeaderSize + size_t{schema.ragged_count} * length_width();
  }

 private:
  const uint8_t* data_ = nullptr;
};

// The bytes of a row whose dense columns are zero and whose ragged ones are empty.
inline std::vector<uint8_t> blank_row(const Schema& schema) {
  size_t size = kHeaderSize + schema.ragged_count;
  for (const Column& column : schema.columns) size += size_t{column.width} * sizeof(float);
  std::vector<uint8_t> bytes(size + kPadding);
  bytes[kWidthsAt] = sizeof(float) | 1 << 4;
  return bytes;
}

struct InvalidRows : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Every other kernel trusts a row, so one from outside passes here first.
// `row.size()` bytes, and at least a header, must be readable.
inline void validate(const Schema& schema, Row row) {
  if (row.id_width() < 1 || row.id_width() > 8 || row.length_width() > 4) {
    throw InvalidRows("a row has impossible value widths");
  }
  uint64_t size = row.values_at(schema);
  if (size > row.size()) throw InvalidRows("a row is too short for its lengths");
  const uint64_t value_size[] = {row.id_width(), sizeof(float), 1};
  if (row.length_width() == 0 && !schema.has_units) {
    for (Kind kind : {kId, kFloat, kText}) size += value_size[kind] * schema.single_counts[kind];
  } else {
    for (const Column& column : schema.columns) {
      const uint32_t count = row.count(column);
      if (column.unit && count % column.unit) throw InvalidRows("a row has part of a dense item");
      size += value_size[column.kind] * count;
    }
  }
  if (size != row.size()) throw InvalidRows("a row's size contradicts its lengths");
}

}  // namespace fleetfeed
