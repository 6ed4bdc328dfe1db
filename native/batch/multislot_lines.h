// The slots of a batch as MultiSlot text, for Paddle's own datasets to read.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <vector>

namespace fleetfeed {

class MultiSlotLines {
 public:
  struct Slot {
    const void* values;
    size_t value_count;
    bool has_floats;         // Or else ids.
    const int64_t* offsets;  // One more than there are rows.
  };

  // Throws if a slot's offsets do not fit its values.
  MultiSlotLines(std::vector<Slot> slots, size_t rows) : slots_(std::move(slots)), rows_(rows) {
    for (const Slot& slot : slots_) {
      const int64_t* const last = slot.offsets + rows;
      if (slot.offsets[0] < 0 || !std::is_sorted(slot.offsets, last + 1) ||
          size_t(*last) > slot.value_count) {
        throw std::invalid_argument("the offsets do not fit the values");
      }
      most_bytes_ += (rows + slot.value_count) * (kLongestWord + 1);
    }
    most_bytes_ += rows;
  }

  size_t most_bytes() const { return most_bytes_; }

  // Returns the end of the text.
  char* write(char* out) const {
    for (size_t row = 0; row < rows_; ++row) {
      for (const Slot& slot : slots_) {
        const int64_t first = slot.offsets[row], end = slot.offsets[row + 1];
        out = write_word(out, end - first);
        for (int64_t i = first; i < end; ++i) {
          out = slot.has_floats ? write_float(out, static_cast<const float*>(slot.values)[i])
                                : write_word(out, static_cast<const uint64_t*>(slot.values)[i]);
        }
      }
      *out++ = '\n';
    }
    return out;
  }

 private:
  static constexpr size_t kLongestWord = 20;

  template <class Integer>
  static char* write_word(char* out, Integer value) {
    out = std::to_chars(out, out + kLongestWord, value).ptr;
    *out++ = ' ';
    return out;
  }

  // In hexadecimal, which strtof reads exactly, in any locale, and faster than decimals.
  static char* write_float(char* out, float value) {
    uint32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    const int exponent = bits >> 23 & 0xff;
    const uint32_t fraction = bits & 0x7fffff;
    if (bits >> 31) *out++ = '-';
    if (exponent == 0xff) return std::copy_n(fraction ? "nan " : "inf ", 4, out);
    if (exponent == 0 && fraction == 0) return std::copy_n("0 ", 2, out);
    out = std::copy_n("0x", 2, out);
    out = std::to_chars(out, out + 6, exponent ? fraction | 0x800000 : fraction, 16).ptr;
    *out++ = 'p';
    return write_word(out, std::max(exponent, 1) - 150);
  }

  const std::vector<Slot> slots_;
  const size_t rows_;
  size_t most_bytes_ = 0;
};

}  // namespace fleetfeed
