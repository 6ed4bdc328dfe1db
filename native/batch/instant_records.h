// The slots of a batch as FileInstantDataset's records, which parse/instant.h reads.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "core/bytes.h"

namespace fleetfeed {

class InstantRecords {
 public:
  struct Slot {
    std::string name;
    const uint8_t* values;
    size_t value_count, value_size;
    const int64_t* offsets;  // One more than there are rows.
    std::vector<uint64_t>
        stated;  // The sizes of dimensions declared as -1, which each row repeats.
  };

  // Throws if a slot's offsets do not fit its values, or a row has too many.
  InstantRecords(std::vector<Slot> slots, size_t rows)
      : slots_(std::move(slots)), starts_(rows + 1) {
    for (const Slot& slot : slots_) add_sizes(slot);
    for (size_t row = 0; row < rows; ++row) starts_[row + 1] += starts_[row];
  }

  size_t size() const { return starts_.back(); }

  // Slot by slot, which keeps each loop's branches predictable.
  void write(uint8_t* out) const {
    std::vector<uint8_t*> cursors(starts_.size() - 1);
    for (size_t row = 0; row < cursors.size(); ++row) cursors[row] = out + starts_[row];
    for (const Slot& slot : slots_) {
      const size_t stated = slot.stated.size(), value_size = slot.value_size;
      const int64_t* offset = slot.offsets;
      const uint8_t* const values = slot.values;
      for (uint8_t*& cursor : cursors) {
        const size_t first = offset[0], count = offset[1] - first;
        ++offset;
        store<uint16_t>(cursor, count + stated);
        uint8_t* const at = append(cursor + sizeof(uint16_t), slot.stated.data(), stated * kWord);
        // A copy of a known size needs no call.
        cursor = count * value_size == kWord
                     ? append(at, values + first * value_size, kWord)
                     : append(at, values + first * value_size, count * value_size);
      }
    }
  }

 private:
  static constexpr size_t kWord = sizeof(uint64_t), kMaxCount = UINT16_MAX;

  void add_sizes(const Slot& slot) {
    const size_t rows = starts_.size() - 1, stated = slot.stated.size();
    const int64_t* const offsets = slot.offsets;
    bool falls = offsets[0] < 0, overflows = false;
    for (size_t row = 0; row < rows; ++row) {
      const uint64_t count = uint64_t(offsets[row + 1]) - uint64_t(offsets[row]);
      falls |= offsets[row + 1] < offsets[row];
      overflows |= count + stated > kMaxCount;
      starts_[row + 1] += sizeof(uint16_t) + stated * kWord + count * slot.value_size;
    }
    if (falls || size_t(offsets[rows]) > slot.value_count) {
      throw std::invalid_argument("cannot write slot " + slot.name +
                                  ": the offsets do not fit the values");
    }
    if (overflows) {
      throw std::invalid_argument("slot " + slot.name + " has more than " +
                                  std::to_string(kMaxCount) + " values in one record");
    }
  }

  const std::vector<Slot> slots_;
  std::vector<size_t> starts_;  // Of each record, and of what follows the last.
};

}  // namespace fleetfeed
