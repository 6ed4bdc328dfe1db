// The shortcut for ids in half the instructions.
#pragma once

#include "avx2.h"
#include "decimal.h"

#ifdef FLEETFEED_AVX2
namespace fleetfeed {

constexpr ptrdiff_t kAvx2LookBack = 32;

// As read_plain, given kAvx2LookBack readable bytes before the text.
[[FLEETFEED_AVX2]] inline bool read_plain_avx2(const char*& text, uint64_t& id) {
  static constexpr uint64_t kDigitBits = 0x0f0f0f0f0f0f0f0f;
  static constexpr uint64_t kKeepLast[] = {0,          0,          0,          0,
                                           kDigitBits, kDigitBits, kDigitBits, kDigitBits};
  const auto* keep_last = reinterpret_cast<const char*>(kKeepLast);
  const __m256i ahead = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(text));
  const __m256i others =
      _mm256_adds_epu8(_mm256_xor_si256(ahead, _mm256_set1_epi8('0')), _mm256_set1_epi8(0x80 - 10));
  const size_t count = _tzcnt_u32(_mm256_movemask_epi8(others));
  if (count - 1 >= 20 || text[count] != ' ') return false;

  // The 32 bytes that end with the last digit, zeroed before the first; then lanes merge.
  __m256i lanes =
      _mm256_and_si256(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(text + count - 32)),
                       _mm256_loadu_si256(reinterpret_cast<const __m256i*>(keep_last + count)));
  lanes = _mm256_maddubs_epi16(lanes, _mm256_set1_epi16(1 << 8 | 10));
  lanes = _mm256_madd_epi16(lanes, _mm256_set1_epi32(1 << 16 | 100));
  const __m128i fours =
      _mm_packs_epi32(_mm256_extracti128_si256(lanes, 1), _mm256_castsi256_si128(lanes));
  const __m128i eights = _mm_madd_epi16(fours, _mm_set1_epi32(1 << 16 | 10000));
  const uint64_t halves = _mm_cvtsi128_si64(eights), top = uint32_t(_mm_extract_epi32(eights, 3));
  uint64_t value;  // 2^64 is 1844 followed by sixteen more digits.
  if (top > 1844 ||
      __builtin_add_overflow(top * 10000000000000000,
                             uint32_t(halves) * kPowersOfTen[8] + (halves >> 32), &value)) {
    return false;
  }
  id = value;
  text += count + 1;
  return true;
}

}  // namespace fleetfeed
#endif
