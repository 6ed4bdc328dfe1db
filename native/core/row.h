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

// A row's lengths, in whatever form.
class Lengths {
 public:
  Lengths() = default;
  Lengths(const uint8_t* at, unsigned bits)
      : at_(at), bits_(bits), mask_((uint64_t{1} << bits) - 1) {}

  uint32_t operator[](size_t ragged_index) const {
    if (bits_ == 8) return at_[ragged_index];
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
    return (load<uint64_t>(data_ + lengths_at()) | ones) & schema.bitmap_mask;
  }

  // For a row that has them.
  FloatCodes float_codes(const Schema& schema) const {
    return load<FloatCodes>(data_ + lengths_at() + sizes(schema).codes_at) & schema.codes_mask;
  }

  size_t values_at(const Schema& schema) const { return lengths_at() + sizes(schema).values_at; }

  const FormSizes& sizes(const Schema& schema) const { return schema.form_sizes[form().byte]; }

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

[[noreturn, gnu::noinline]] inline void refuse_row(const char* why) { throw InvalidRows(why); }

// The bytes of the ragged columns' values, whatever the form of their lengths.
[[gnu::noinline]] inline uint64_t checked_ragged_size(const Schema& schema, Row row) {
  const Lengths lengths = row.lengths();
  if (schema.has_units) {
    for (const Column& column : schema.columns) {
      if (column.unit && lengths.count(column) % column.unit) {
        refuse_row("a row has part of a dense item");
      }
    }
  }
  const uint64_t value_size[] = {row.form().id_width(), sizeof(float), 1};
  uint64_t size = 0;
  for (size_t i = 0; i < schema.ragged_count; ++i)
    size += lengths[i] * value_size[schema.ragged_kinds[i]];
  return size;
}

inline void validate_size(const Schema& schema, Row row) {
  const RowForm form = row.form();
  const FormSizes& sizes = row.sizes(schema);
  if (!sizes.is_possible) refuse_row("a row has impossible value widths");
  uint64_t size = row.values_at(schema);
  if (size > row.size() || kHeaderSize > row.size())
    refuse_row("a row is too short for its lengths");
  size += sizes.known_values;
  if (!sizes.is_fixed) {
    if (form.has_float_codes()) size += coded_size(row.float_codes(schema));
    size += form.has_singles() && schema.has_id_bitmap
                ? count_ones(row.id_bitmap(schema)) * form.id_width()
                : checked_ragged_size(schema, row);
  }
  if (size != row.size()) refuse_row("a row's size contradicts its lengths");
}

[[gnu::noinline]] inline void validate_members(const Schema& schema, Row group) {
  for_each_member(schema, group, [&](Row member) {
    const size_t room = group.data() + group.size() - member.data();
    if (room < kHeaderSize || room < member.size()) refuse_row("a group is cut short");
    validate_size(*schema.members, member);
    if (schema.members->members) validate_members(*schema.members, member);
  });
}

// The other kernels trust a row's lengths, so a row from another process must be checked here
// first. Its header, `row.size()` bytes and the padding after them must be readable.
inline void validate(const Schema& schema, Row row) {
  validate_size(schema, row);
  if (schema.members) validate_members(schema, row);
}

}  // namespace fleetfeed
