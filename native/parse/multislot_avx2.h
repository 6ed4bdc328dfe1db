// AVX2 fast paths for common MultiSlot text. Each reads up to `most` items, moves `text` past them
// and returns their count. Other text is left to the general readers, which alone report errors.
#pragma once

#include "parse/ragged_avx2.h"

namespace fleetfeed {

constexpr size_t kSpareValues = 4;  // A fast path may write this many after its last.

struct NoFastPaths {
  size_t read_floats(const char*&, size_t, float*&) { return 0; }
  size_t read_slots(const char*&, const char*, size_t, uint32_t*&, uint64_t*&) { return 0; }
};

#ifdef FLEETFEED_AVX2

class Avx2FastPaths {
 public:
  [[FLEETFEED_AVX2]] size_t read_floats(const char*& text, size_t most, float*& values) {
    size_t done = 0, read;
    do {
      read = read_short_floats(text, std::min(most - done, kFloatsAtOnce), values);
      done += read;
      values += read;
    } while (read == kFloatsAtOnce);
    return done;
  }

  // The slots must be ragged, and of ids.
  [[FLEETFEED_AVX2]] size_t read_slots(const char*& text, const char* readable_end, size_t most,
                                       uint32_t*& lengths, uint64_t*& ids) {
    size_t done = read_short_singles(text, most, ids);
    lengths = std::fill_n(lengths, done, 1);
    ids += done;
    while (done < most) {
      const size_t read = ragged_reader_.read(text, readable_end, most - done, lengths, ids);
      if (read == 0) break;
      done += read;
      lengths += read;
    }
    return done;
  }

 private:
  static constexpr size_t kFloatsAtOnce = 16;

  // An item is one digit, a separator and more digits, in at most kLongest bytes. Items are read
  // until `take(index, start, size)` declines one. A single mask locates several of them, so the
  // processor need not finish one item to find the next.
  template <size_t kLongest, class Take>
  [[FLEETFEED_AVX2]] static size_t read_items(const char*& text, size_t most, Take take) {
    static_assert(kMaskedBytes <= kPadding);
    const char* at = text;
    for (size_t count = 0;;) {
      const char* const block = at;
      uint64_t stops = mask_of_non_digits(block);
      for (size_t i = 0; i < kMaskedBytes / (kLongest + 1); ++i, ++count) {
        stops = _blsr_u64(stops);
        const char* const end = block + _tzcnt_u64(stops);
        stops = _blsr_u64(stops);
        const size_t size = end - at;
        if (count == most || size < 3 || size > kLongest || !take(count, at, size)) {
          text = at;
          return count;
        }
        if (*end != ' ') {
          const bool is_whole = ends_token(*end);
          text = is_whole ? end : at;
          return count + is_whole;
        }
        at = end + 1;
      }
    }
  }

  // Reads values like "0.123456 " as counts of millionths. These are exact in float32, so the
  // division is the only rounding.
  [[FLEETFEED_AVX2]] static size_t read_short_floats(const char*& text, size_t most,
                                                     float* values) {
    uint64_t words[kFloatsAtOnce + kSpareValues];
    const size_t count = read_items<8>(text, most, [&](size_t index, const char* at, size_t size) {
      if (at[1] != '.' || !is_digit(at[0])) return false;
      words[index] = load<uint64_t>(at) & byte_mask(size);
      return true;
    });
    store_vector(words + count, __m256i{});
    for (size_t i = 0; i < count; i += 4) {
      const __m256i digits = load_vector(words + i) & _mm256_set1_epi8(0x0f);
      constexpr uint64_t kWeights = 0x010a010a010a0001;  // The decimal point's byte has weight 0.
      const __m256i wide = merge_halves(merge_fours(digits, kWeights), 10000);
      const __m256i millionths =
          _mm256_permutevar8x32_epi32(wide, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
      _mm_storeu_ps(values + i, _mm_cvtepi32_ps(_mm256_castsi256_si128(millionths)) / 1e6f);
    }
    return count;
  }

  // Reads slots of one id with up to eight digits, like "1 12345678 ".
  [[FLEETFEED_AVX2]] static size_t read_short_singles(const char*& text, size_t most,
                                                      uint64_t* ids) {
    const size_t count = read_items<10>(text, most, [=](size_t index, const char* at, size_t size) {
      if (std::memcmp(at, "1 ", 2) != 0) return false;
      ids[index] = load<uint64_t>(at + 2) << 8 * (10 - size);
      return true;
    });
    for (size_t i = 0; i < count; i += 4) {
      const __m256i digits = load_vector(ids + i) & _mm256_set1_epi8(0x0f);
      store_vector(ids + i, merge_halves(merge_fours(digits), 10000));
    }
    return count;
  }

  RaggedIdReader ragged_reader_;
};

#endif

}  // namespace fleetfeed
