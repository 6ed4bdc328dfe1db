// The packed row: one instance, the same bytes in memory and on the wire.
//
//   u64  number    identifies the instance; see instance_number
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
constexpr size_t kGroupHeaderSize = kHeaderSize + sizeof(uint32_t);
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

// Files are read in pieces, side by side, so a load cannot know how many instances precede a piece.
// It numbers a row `piece << kRecordBits | record in the piece`, and counts the pieces afterwards.
constexpr unsigned kRecordBits = 40;
using PieceStarts = std::vector<uint64_t>;  // How many instances precede each piece.

struct InvalidRows : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A row's number among all instances. A row that has been sent holds it already, as a record of
// piece 0, so its piece starts are {0}.
inline uint64_t instance_number(uint64_t stored, const PieceStarts& piece_starts) {
  const uint64_t piece = stored >> kRecordBits, record = stored - (piece << kRecordBits);
  if (piece >= piece_starts.size()) throw InvalidRows("an instance number is out of range");
  return piece_starts[piece] + record;
}

// A row's value cannot be used as a uid, a target or a label.
struct InvalidKey : InvalidRows {
  using InvalidRows::InvalidRows;
};

// Calls visit(member) for each row of a group.
template <class Visit>
void for_each_member(const Schema& schema, Row group, Visit visit) {
  const uint8_t* const end = group.data() + group.size();
  for (const uint8_t* at = group.data() + group.values_at(schema); at != end;
       at += Row(at).size()) {
    visit(Row(at));
  }
}

// The other kernels trust a row's lengths, so a row from another process must be checked here
// first. Its header and `row.size()` bytes must be readable.
inline void validate(const Schema& schema, Row row) {
  if (row.id_width() < 1 || row.id_width() > 8 || row.length_width() > 4) {
    throw InvalidRows("a row has impossible value widths");
  }
  uint64_t size = row.values_at(schema);
  if (size > row.size()) throw InvalidRows("a row is too short for its lengths");
  if (row.length_width() == 0 && !schema.has_units) {
    const uint64_t* const counts = schema.single_counts;
    size += row.id_width() * counts[kId] + sizeof(float) * counts[kFloat] + counts[kText];
  } else {
    const uint64_t value_size[] = {row.id_width(), sizeof(float), 1};
    for (const Column& column : schema.columns) {
      const uint32_t count = row.count(column);
      if (column.unit && count % column.unit) throw InvalidRows("a row has part of a dense item");
      size += value_size[column.kind] * count;
    }
  }
  if (size != row.size()) throw InvalidRows("a row's size contradicts its lengths");
  if (!schema.members) return;
  for_each_member(schema, row, [&](Row member) {
    const size_t room = row.data() + row.size() - member.data();
    if (room < kHeaderSize || room < member.size()) throw InvalidRows("a group is cut short");
    validate(*schema.members, member);
  });
}

}  // namespace fleetfeed
