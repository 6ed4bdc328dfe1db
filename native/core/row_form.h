// The byte of a row that says how its lengths and values are stored. See row.h.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fleetfeed {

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

}  // namespace fleetfeed
