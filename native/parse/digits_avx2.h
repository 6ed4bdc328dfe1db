// Finding digits and turning them into numbers, in the lanes of AVX2 vectors.
#pragma once

#include <cstdint>

#include "core/simd.h"

#ifdef FLEETFEED_AVX2
namespace fleetfeed {

constexpr size_t kMaskedBytes = 64;  // A mask has one bit for each of this many bytes of text.

[[FLEETFEED_AVX2]] inline uint64_t top_bits(__m256i first, __m256i second) {
  return uint32_t(_mm256_movemask_epi8(first)) | uint64_t(_mm256_movemask_epi8(second)) << 32;
}

[[FLEETFEED_AVX2]] inline uint64_t mask_of(const char* block, char byte) {
  const __m256i wanted = _mm256_set1_epi8(byte);
  return top_bits(_mm256_cmpeq_epi8(load_vector(block), wanted),
                  _mm256_cmpeq_epi8(load_vector(block + 32), wanted));
}

[[FLEETFEED_AVX2]] inline uint64_t mask_of_non_digits(const char* block) {
  const __m256i zero = _mm256_set1_epi8('0'), bias = _mm256_set1_epi8(0x80 - 10);
  return top_bits(_mm256_adds_epu8(load_vector(block) ^ zero, bias),
                  _mm256_adds_epu8(load_vector(block + 32) ^ zero, bias));
}

// Each 32-bit lane gets the value of its four digits. `weights` joins the digits into pairs.
[[FLEETFEED_AVX2]] inline __m256i merge_fours(__m256i digits,
                                              uint64_t weights = 0x010a010a010a010a) {
  return _mm256_madd_epi16(_mm256_maddubs_epi16(digits, _mm256_set1_epi64x(weights)),
                           _mm256_set1_epi32(1 << 16 | 100));
}

// Each lane of 64 bits gets its first half times `scale`, plus its second.
[[FLEETFEED_AVX2]] inline __m256i merge_halves(__m256i lanes, uint32_t scale) {
  return _mm256_mul_epu32(lanes, _mm256_set1_epi64x(scale)) + _mm256_srli_epi64(lanes, 32);
}

}  // namespace fleetfeed
#endif
