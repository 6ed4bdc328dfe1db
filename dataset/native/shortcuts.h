// Vector readers of the commonest forms of MultiSlot text. Each reads up to `most` items, returns
// how many, and moves `text` past them. Anything else, right or wrong, is left to the general
// readers.
#pragma once

#include "slot_reader.h"

namespace fleetfeed {

constexpr size_t kSpareValues = 4;  // A shortcut may write this many after its last.

struct NoShortcuts {
  size_t read_floats(const char*&, size_t, float*&) { return 0; }
  size_t read_slots(const char*&, const char*, size_t, uint32_t*&, uint64_t*&) { return 0; }
};

#ifdef FLEETFEED_AVX2

class Avx2Shortcuts {
 public:
  [[FLEETFEED_AVX2]] size_t read_floats(const char*& text, size_t most, float*& values) {
    size_t done = 0, read;
    do {
      read = read_short_floats(text, std::min(most - done, kFloatsAtOnce), values);
      done += read, values += read;
    } while (read == kFloatsAtOnce);
    return done;
  }

  // The slots must be ragged, and of ids.
  [[FLEETFEED_AVX2]] size_t read_slots(const char*& text, const char* readable_end, size_t most,
                                       uint32_t*& lengths, uint64_t*& ids) {
    size_t done = read_short_singles(text, most, ids);
    lengths = std::fill_n(lengths, done, 1), ids += done;
    for (size_t read = 1; read && done < most; done += read, lengths += read) {
      read = slot_reader_.read(text, readable_end, most - done, lengths, ids);
    }
    return done;
  }

 private:
  static constexpr size_t kFloatsAtOnce = 16;

  // How many bytes of the text follow a form of sixteen, in which a 0 stands for any digit.
  [[FLEETFEED_AVX2]] static size_t matching_size(const char* text, const char (&form)[17]) {
    const __m128i expected = load<__m128i>(form);
    // Added to a byte's difference from the form, this reaches the top bit unless the byte fits.
    const __m128i reach = _mm_blendv_epi8(_mm_set1_epi8(0x80 - 1), _mm_set1_epi8(0x80 - 10),
                                          _mm_cmpeq_epi8(expected, _mm_set1_epi8('0')));
    return _tzcnt_u32(_mm_movemask_epi8(_mm_adds_epu8(load<__m128i>(text) ^ expected, reach)));
  }

  // Values like "0.123456 ". Zeros fill them up to millionths, which are exact in float32, so the
  // division is the only rounding.
  [[FLEETFEED_AVX2]] static size_t read_short_floats(const char*& text, size_t most,
                                                     float* values) {
    uint64_t words[kFloatsAtOnce + kSpareValues];
    const char* at = text;
    size_t count = 0;
    for (; count < most; ++count) {
      const size_t size = matching_size(at, "0.00000000000000");
      if (size - 3 > 5 || at[size] != ' ') break;
      words[count] = _bzhi_u64(load<uint64_t>(at), 8 * size);
      at += size + 1;
    }
    store_vector(words + count, __m256i{});
    for (size_t i = 0; i < count; i += 4) {
      const __m256i digits = load_vector(words + i) & _mm256_set1_epi8(0x0f);
      const __m256i millionths =
          _mm256_permutevar8x32_epi32(merge_halves(merge_fours(digits, 0x010a010a010a0001),
                                                   10000),  // The point weighs nothing.
                                      _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
      _mm_storeu_ps(values + i, _mm_cvtepi32_ps(_mm256_castsi256_si128(millionths)) / 1e6f);
    }
    text = at;
    return count;
  }

  // Slots of one id with up to eight digits, like "1 12345678 ".
  [[FLEETFEED_AVX2]] static size_t read_short_singles(const char*& text, size_t most,
                                                      uint64_t* ids) {
    const char* at = text;
    size_t count = 0;
    for (; count < most; ++count) {
      const size_t size = matching_size(at, "1 00000000000000");
      if (size - 3 > 7) break;
      ids[count] = load<uint64_t>(at + 2) << 8 * (10 - size);
      if (at[size] != ' ') {
        if (ends_token(at[size])) at += size, ++count;
        break;
      }
      at += size + 1;
    }
    for (size_t i = 0; i < count; i += 4) {
      const __m256i digits = load_vector(ids + i) & _mm256_set1_epi8(0x0f);
      store_vector(ids + i, merge_halves(merge_fours(digits), 10000));
    }
    text = at;
    return count;
  }

  SlotReader slot_reader_;
};

#endif

}  // namespace fleetfeed
