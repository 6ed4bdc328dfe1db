// Reads MultiSlot text that is only counts and unsigned ids, a window at a time.
#pragma once

#include "parse/digits.h"
#include "parse/digits_avx2.h"

#ifdef FLEETFEED_AVX2
namespace fleetfeed {

// Finding the tokens, telling counts from ids, and converting the ids are three passes, so that
// hardly a branch depends on a count or on the size of a token.
class RaggedIdReader {
 public:
  static constexpr ptrdiff_t kLookBack = 32;  // Bytes before the text that must be readable.

  // Reads up to `most` slots and returns how many. It may write three ids too many.
  [[FLEETFEED_AVX2]] size_t read(const char*& text, const char* readable_end, size_t most,
                                 uint32_t* lengths, uint64_t*& ids) {
    // A few slots are not worth a whole window.
    const size_t blocks =
        std::min({kMostBlocks, most + 1, size_t(readable_end - text) / kMaskedBytes});
    const size_t tokens = find_tokens(text, blocks * kMaskedBytes);
    size_t slots = 0, token = 0;
    for (; slots < most && token < tokens; ++slots) {
      const char* const digits = text + starts_[token];
      size_t count = digits[0] - '0';
      if (const size_t size = starts_[token + 1] - starts_[token] - 1; size > 1) {
        if (size > 4) break;
        count = value_of_few_digits(digits, size);
      }
      if (count >= tokens - token) break;
      locate_ids(token + 1, count, token - slots);
      lengths[slots] = count;
      token += count + 1;
    }
    if (slots == 0 || !convert_ids(text, token - slots, ids)) return 0;
    ids += token - slots;
    text += starts_[token];
    if (text[-1] != ' ') --text;  // The end of the line stays unread.
    return slots;
  }

 private:
  static constexpr size_t kMostBlocks = 32;
  static constexpr size_t kStartsAtOnce = 6, kIdsAtOnce = 16;
  static constexpr size_t kRoom = kMostBlocks * kMaskedBytes / 2 + 1 + kIdsAtOnce;

  // Counts the tokens that end within `size` bytes, and before anything but digits and single
  // spaces.
  [[FLEETFEED_AVX2]] size_t find_tokens(const char* text, size_t size) {
    uint16_t* next = starts_;
    *next++ = 0;
    uint64_t after_space = 1;  // Here and below, a bit stands for a byte of the block.
    for (size_t at = 0; at < size; at += kMaskedBytes) {
      uint64_t spaces = mask_of(text + at, ' ');
      const uint64_t non_digits = mask_of_non_digits(text + at);
      after_space |= spaces << 1;
      const uint64_t stops = non_digits & (~spaces | after_space);
      if (stops) {
        const unsigned stop = _tzcnt_u64(stops);
        const uint64_t ends_line = text[at + stop] == '\n' || text[at + stop] == '\r';
        spaces = _bzhi_u64(spaces, stop) | (ends_line << stop & ~after_space);
        size = 0;  // This block is the last.
      }
      after_space = spaces >> 63;
      // Writing too many is cheaper than a loop whose end cannot be predicted.
      uint16_t* const last = next + _mm_popcnt_u64(spaces);
      do {
        for (size_t i = 0; i < kStartsAtOnce; ++i, spaces = _blsr_u64(spaces)) {
          *next++ = at + 1 + _tzcnt_u64(spaces);
        }
      } while (spaces);
      next = last;
    }
    return next - starts_ - 1;
  }

  // Records the end and size of a slot's ids. It records too many, and later slots overwrite those.
  [[FLEETFEED_AVX2]] void locate_ids(size_t token, size_t count, size_t id) {
    size_t done = 0;
    do {
      const __m256i ends =
          _mm256_sub_epi16(load_vector(starts_ + token + done + 1), _mm256_set1_epi16(1));
      const __m256i sizes = _mm256_sub_epi16(ends, load_vector(starts_ + token + done));
      store_vector(id_ends_ + id + done, ends);
      store_vector(id_sizes_ + id + done, _mm256_min_epu16(sizes, _mm256_set1_epi16(32)));
      done += kIdsAtOnce;
    } while (done < count);
  }

  // Returns false if an id needs more than 64 bits, or has 32 digits or more.
  [[FLEETFEED_AVX2]] bool convert_ids(const char* text, size_t count, uint64_t* ids) {
    constexpr uint64_t kDigitBits = 0x0f0f0f0f0f0f0f0f, kTenToTheSixteen = 10000000000000000;
    static constexpr uint64_t kKeepLast[] = {0,          0,          0,          0,
                                             kDigitBits, kDigitBits, kDigitBits, kDigitBits};
    store<uint64_t>(id_ends_ + count, 0);
    store<uint64_t>(id_sizes_ + count, 0);
    __m256i overflows{};
    uint64_t size_bits = 0;
    for (size_t first = 0; first < count; first += 4) {
      size_bits |= load<uint64_t>(id_sizes_ + first);
      __m256i fours[4];
      for (size_t i = 0; i < 4; ++i) {
        // The 32 bytes that end with the id, zeroed before it.
        fours[i] = merge_fours(
            load_vector(text + id_ends_[first + i] - kLookBack) &
            load_vector(reinterpret_cast<const char*>(kKeepLast) + id_sizes_[first + i]));
      }
      const __m256i scale = _mm256_set1_epi32(1 << 16 | 10000);
      const __m256i left = _mm256_madd_epi16(_mm256_packs_epi32(fours[0], fours[1]), scale);
      const __m256i right = _mm256_madd_epi16(_mm256_packs_epi32(fours[2], fours[3]), scale);
      const __m256i tops = merge_halves(_mm256_permute2x128_si256(left, right, 0x20), 100000000);
      const __m256i rests = merge_halves(_mm256_permute2x128_si256(left, right, 0x31), 100000000);
      const __m256i low = _mm256_mul_epu32(tops, _mm256_set1_epi64x(kTenToTheSixteen));
      const __m256i high = _mm256_mul_epu32(tops, _mm256_set1_epi64x(kTenToTheSixteen >> 32));
      const __m256i values =
          _mm256_add_epi64(_mm256_add_epi64(rests, low), _mm256_slli_epi64(high, 32));
      // 2^64 is 1844 followed by sixteen digits. An id overflows if it starts with more than that,
      // or starts with 1844 and has lost its top bit.
      overflows |= (1844 - tops) | ((1843 - tops) & ~values);
      store_vector(ids + first, values);
    }
    constexpr uint64_t kThirtyTwos = 0x0020002000200020;  // In each of four sizes.
    return !(size_bits & kThirtyTwos) && !_mm256_movemask_pd(__m256d(overflows));
  }

  // These are offsets in the window. A token ends one byte before the next starts.
  uint16_t starts_[kRoom + 1] = {}, id_ends_[kRoom] = {}, id_sizes_[kRoom] = {};
};

}  // namespace fleetfeed
#endif
