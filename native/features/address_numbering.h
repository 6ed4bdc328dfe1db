// The numbers of rows that others share, and that therefore cannot hold them.
#pragma once

#include "core/number_set.h"
#include "core/store.h"

namespace fleetfeed {

// Memory is cut into cells no larger than a row, so that each row begins in a cell of its own. Its
// number is in a table, at that cell's place among those that have a row.
class AddressNumbering : public Numbering {
 public:
  struct Range {
    uintptr_t first, last;  // Where the first and the last row begin.
  };

  // There is a range for each segment.
  AddressNumbering(const Segments& segments, const std::vector<Range>& ranges,
                   uint32_t least_row_size)
      : finder_(segments), cell_bits_(bit_width(least_row_size) - 1) {
    for (const auto [first, last] : ranges) {
      shifts_.push_back(cells_ - (first >> cell_bits_));
      cells_ += (last >> cell_bits_) - (first >> cell_bits_) + 1;
    }
    words_.resize(NumberSet::words_for(cells_));
  }

  // Returns whether the row is new. All are added before `make_table`.
  bool add(Row row) {
    const bool is_new = NumberSet::mark(words_.data(), cell_of(row));
    rows_ += is_new;
    return is_new;
  }

  // The rows in `copies` hold their own numbers.
  void make_table(const Segment* copies) {
    if (copies) copies_start_ = uintptr_t(copies->data()), copies_size_ = copies->size();
    taken_.emplace(words_.data(), cells_);
    table_.resize(rows_ * kNumberSize + kPadding);
  }

  // A row's place in the table.
  uint64_t place_of(Row row) const { return taken_->place_of(cell_of(row)); }

  void set(uint64_t place, uint64_t number) {
    append(&table_[place * kNumberSize], &number, kNumberSize);
  }

  uint64_t find(Row row) const override {
    if (is_copy(row)) return row.number();
    return load<uint64_t>(&table_[place_of(row) * kNumberSize]) & byte_mask(kNumberSize);
  }

  void find(const Row* rows, size_t count, uint64_t* numbers) const override {
    for (size_t i = 0; i < count; ++i) {
      numbers[i] = is_copy(rows[i]) ? 0 : place_of(rows[i]) * kNumberSize;
      prefetch(is_copy(rows[i]) ? rows[i].data() : &table_[numbers[i]], 0);
    }
    for (size_t i = 0; i < count; ++i) {
      const uint8_t* const number = is_copy(rows[i]) ? rows[i].data() : &table_[numbers[i]];
      numbers[i] = load<uint64_t>(number) & byte_mask(kNumberSize);
    }
  }

  uint64_t memory() const override {
    return rows_ ? words_.size() * sizeof(uint64_t) + rows_ * kNumberSize : 0;
  }

 private:
  static constexpr size_t kNumberSize = kRecordBits / 8;

  bool is_copy(Row row) const { return uintptr_t(row.data()) - copies_start_ < copies_size_; }

  uint64_t cell_of(Row row) const {
    return (uintptr_t(row.data()) >> cell_bits_) + shifts_[finder_.index_of(row.data())];
  }

  const SegmentFinder finder_;
  const unsigned cell_bits_;
  std::vector<uint64_t> shifts_;  // By segment.
  uint64_t cells_ = 0, rows_ = 0;
  PageVector<uint64_t> words_;
  std::optional<NumberSet> taken_;
  PageVector<uint8_t> table_;
  uintptr_t copies_start_ = 0, copies_size_ = 0;
};

}  // namespace fleetfeed
