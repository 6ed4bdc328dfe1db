// The packed row: one instance, the same bytes in memory and on the wire.
//
//   u64  number     identifies the instance; see instance_number
//   u8   size       of the whole row, if that is from kHeaderSize to 255; otherwise 0
//   u8   form       bytes per id (1 to 8) | form of the lengths << 4 | has float codes << 7
//   u32  long size  only if the size above is 0
//   lengths         one per ragged column, in one of these forms:
//                     0       nothing, as all are 1
//                     1 to 4  that many bytes each
//                     5       a bit each, from the lowest bit on, as all are 0 or 1
//   float codes     if the form says so, two bits for each float; see float_codes.h
//   values          ids, then floats, then text, each in Schema::stored_order
//
// Lengths and codes are each filled up to a whole byte, with bits that mean nothing. Floats without
// codes take four bytes.
#pragma once

#include <stdexcept>

#include "core/bytes.h"
#include "core/schema.h"

namespace fleetfeed {

constexpr size_t kSizeAt = 8, kFormAt = 9, kLongSizeAt = 10;
// No row is shorter than this, and these bytes tell its size.
constexpr size_t kHeaderSize = kLongSizeAt + sizeof(uint32_t);
constexpr size_t kGroupHeaderSize = kHeaderSize + sizeof(uint32_t);
constexpr size_t kMaxRowSize = size_t{1} << 30;

constexpr unsigned kLengthsAreOnes = 0, kLengthsAreBits = 5;

constexpr size_t bytes_of_codes(size_t floats) { return (floats + 3) / 4; }

struct RowForm {
  uint8_t byte;

  explicit RowForm(uint8_t byte) : byte(byte) {}
  RowForm(unsigned id_width, unsigned length_form, bool has_float_codes)
      : byte(id_width | length_form << 4 | has_float_codes << 7) {}

  unsigned id_width() const { return byte & 15; }
  unsigned length_form() const { return byte >> 4 & 7; }
  bool has_float_codes() const { return byte >> 7; }

  unsigned bits_per_length() const {
    static constexpr uint8_t kBits[8] = {0, 8, 16, 24, 32, 1};
    return kBits[length_form()];
  }
  // Whether no length is above 1.
  bool has_singles() const { return bits_per_length() <= 1; }
  size_t bytes_of_lengths(size_t count) const { return (count * bits_per_length() + 7) / 8; }
};

// A row's lengths, in whatever form.
class Lengths {
 public:
  Lengths(const uint8_t* at, unsigned bits) : at_(at), bits_(bits), mask_(bit_mask(bits)) {}

  uint32_t operator[](size_t ragged_index) const {
    const size_t bit = ragged_index * bits_;
    return (load<uint32_t>(at_ + bit / 8) >> bit % 8 & mask_) | (bits_ == 0);
  }

  uint32_t count(const Column& column) const {
    return column.ragged() ? (*this)[column.ragged_index] : column.width;
  }

 private:
  const uint8_t* at_;
  uint32_t bits_, mask_;
};

class Row {
 public:
  Row() = default;
  explicit Row(const uint8_t* data) : data_(data) {}

  const uint8_t* data() const { return data_; }
  uint64_t number() const { return load<uint64_t>(data_); }
  RowForm form() const { return RowForm(data_[kFormAt]); }

  uint32_t size() const {
    const uint32_t size = data_[kSizeAt], long_size = load<uint32_t>(data_ + kLongSizeAt);
    return size | (long_size & -uint32_t{size == 0});
  }

  size_t lengths_at() const { return kLongSizeAt + sizeof(uint32_t) * (data_[kSizeAt] == 0); }
  Lengths lengths() const { return {data_ + lengths_at(), form().bits_per_length()}; }

  // A bit for each ragged column that has a value, if the schema has_id_bitmap and the form
  // has_singles.
  uint64_t id_bitmap(const Schema& schema) const {
    const uint64_t ones = -uint64_t{form().length_form() == kLengthsAreOnes};
    return (load<uint64_t>(data_ + lengths_at()) | ones) & bit_mask(schema.ragged_count);
  }

  // For a row that has them.
  FloatCodes float_codes(const Schema& schema) const {
    return load<FloatCodes>(data_ + codes_at(schema)) & bit_mask(2 * schema.single_counts[kFloat]);
  }

  size_t values_at(const Schema& schema) const {
    return codes_at(schema) +
           form().has_float_codes() * bytes_of_codes(schema.single_counts[kFloat]);
  }

 private:
  size_t codes_at(const Schema& schema) const {
    return lengths_at() + form().bytes_of_lengths(schema.ragged_count);
  }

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
// first. Its header, `row.size()` bytes and the padding after them must be readable.
inline void validate(const Schema& schema, Row row) {
  const RowForm form = row.form();
  if (form.id_width() < 1 || form.id_width() > 8 || form.length_form() > kLengthsAreBits ||
      (form.has_float_codes() && !schema.has_codable_floats)) {
    throw InvalidRows("a row has impossible value widths");
  }
  uint64_t size = row.values_at(schema);
  if (std::max<uint64_t>(size, kHeaderSize) > row.size()) {
    throw InvalidRows("a row is too short for its lengths");
  }
  uint64_t ids = schema.single_counts[kId], floats = schema.single_counts[kFloat];
  if (form.has_singles() && schema.has_id_bitmap) {
    ids -= schema.ragged_count - count_ones(row.id_bitmap(schema));
  } else if (form.length_form() == kLengthsAreOnes && !schema.has_units) {
    size += schema.single_counts[kText];
  } else {
    const Lengths lengths = row.lengths();
    ids = floats = 0;
    for (const Column& column : schema.columns) {
      const uint32_t count = lengths.count(column);
      if (column.unit && count % column.unit) throw InvalidRows("a row has part of a dense item");
      ids += column.kind == kId ? count : 0;
      floats += column.kind == kFloat ? count : 0;
      size += column.kind == kText ? count : 0;
    }
  }
  size += ids * form.id_width();
  size += form.has_float_codes() ? coded_size(row.float_codes(schema)) : floats * sizeof(float);
  if (size != row.size()) throw InvalidRows("a row's size contradicts its lengths");
  if (!schema.members) return;
  for_each_member(schema, row, [&](Row member) {
    const size_t room = row.data() + row.size() - member.data();
    if (room < kHeaderSize || room < member.size()) throw InvalidRows("a group is cut short");
    validate(*schema.members, member);
  });
}

}  // namespace fleetfeed
