// The packed row: one instance, the same bytes in memory and on the wire.
//
//   u64  number    identifies the instance; see Numbering
//   u32  size      of the whole row
//   u8   widths    bytes per id (1 to 8) | bytes per length (0 to 4) << 4
//   lengths        one per ragged column; a width of 0 says that all are 1
//   values         ids, then float32s, then text, each in Schema::stored_order
#pragma once

#include <stdexcept>

#include "core/bytes.h"
#include "core/schema.h"

namespace fleetfeed {

constexpr size_t kSizeAt = 8, kWidthsAt = 12, kHeaderSize = 13;
constexpr size_t kMaxRowSize = size_t{1} << 30;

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

// A load cannot know how many instances precede its own, so it numbers a row
// (piece of a file) << kRecordBits | (record in the piece). This resolves that to the number
// among all instances. Rows that have been sent hold that number, which reads as piece 0 from 0.
constexpr unsigned kRecordBits = 40;

struct Numbering {
  std::vector<uint64_t> piece_starts;

  uint64_t operator()(Row row) const {
    const uint64_t number = row.number();
    return piece_starts.at(number >> kRecordBits) + (number & ((uint64_t{1} << kRecordBits) - 1));
  }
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

struct InvalidKey : InvalidRows {
  using InvalidRows::InvalidRows;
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
