// Finds all delimiters of a line without quotes at once, with no branch on where they are.
#pragma once

#include <array>
#include <vector>

#include "core/bytes.h"
#include "parse/digits_avx2.h"

#ifdef FLEETFEED_AVX2
namespace fleetfeed {

// By byte, the places of its set bits.
inline constexpr auto kSetBits = [] {
  std::array<std::array<uint8_t, 8>, 256> places{};
  for (size_t byte = 0; byte < places.size(); ++byte) {
    for (size_t bit = 0, count = 0; bit < 8; ++bit) {
      if (byte >> bit & 1) places[byte][count++] = bit;
    }
  }
  return places;
}();

[[FLEETFEED_AVX2]] inline __m256i places_of_bits(uint8_t byte) {
  return _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(&kSetBits[byte])));
}

class PlainLine {
 public:
  const char* text() const { return text_; }
  const char* newline() const { return newline_; }
  size_t cell_count() const { return cell_count_; }

  // Cell i begins at starts()[i], and ends one byte before the next. The last one lacks the CR of a
  // CRLF. Eight more starts follow its end, from each of which a word can be read.
  const uint32_t* starts() const { return starts_.data(); }

  std::string_view cell(size_t index) const {
    return {text_ + starts_[index], starts_[index + 1] - starts_[index] - 1};
  }

  // Returns false if the line has the byte `special`. kPadding readable bytes follow its newline.
  [[FLEETFEED_AVX2]] bool read(const char* text, char delimiter, char special) {
    static_assert(kMaskedBytes <= kPadding);
    for (size_t block = 0, count = 1; block < kLongest; block += kMaskedBytes) {
      const char* const at = text + block;
      const uint64_t newlines = mask_of(at, '\n'), within = _blsmsk_u64(newlines);
      if (mask_of(at, special) & within) break;
      if (starts_.size() < count + kRoom) starts_.resize(2 * (count + kRoom));
      uint32_t* const next =
          append_places((mask_of(at, delimiter) | newlines) & within, block + 1, &starts_[count]);
      count = next - starts_.data();
      if (!newlines) continue;
      const size_t size = block + _tzcnt_u64(newlines);
      const bool has_return = size && text[size - 1] == '\r' && delimiter != '\r';
      store_vector(next, _mm256_set1_epi32(size));
      next[-1] = size + 1 - has_return;
      text_ = text;
      newline_ = text + size;
      cell_count_ = count - 1;
      return true;
    }
    return false;
  }

  // Whether a cell may have any. Control characters count too, which saves two comparisons.
  [[FLEETFEED_AVX2]] bool has_blanks(char delimiter) const {
    const __m256i bias = _mm256_set1_epi8(0x7f - ' ');
    const size_t size = starts_[cell_count_] - 1;
    for (size_t block = 0; block < size; block += kMaskedBytes) {
      const char* const at = text_ + block;
      const uint64_t visible = top_bits(_mm256_adds_epu8(load_vector(at), bias),
                                        _mm256_adds_epu8(load_vector(at + 32), bias));
      const uint64_t blanks = ~(visible | mask_of(at, delimiter));
      if (_bzhi_u64(blanks, std::min(size - block, kMaskedBytes))) return true;
    }
    return false;
  }

 private:
  static constexpr size_t kLongest = size_t{1} << 28;  // A cell's size in bits fits in 32 bits.
  static constexpr size_t kRoom = kMaskedBytes + 8;

  // It needs room for kMaskedBytes places, however few bits are set.
  [[FLEETFEED_AVX2]] static uint32_t* append_places(uint64_t mask, uint32_t first, uint32_t* out) {
    __m256i base = _mm256_set1_epi32(first);
#pragma GCC unroll 8
    for (size_t bit = 0; bit < kMaskedBytes; bit += 8) {
      const uint8_t byte = mask >> bit;
      store_vector(out, _mm256_add_epi32(base, places_of_bits(byte)));
      out += _mm_popcnt_u64(byte);
      base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
    }
    return out;
  }

  const char *text_ = nullptr, *newline_ = nullptr;
  size_t cell_count_ = 0;
  std::vector<uint32_t> starts_;
};

}  // namespace fleetfeed
#endif
