// Converts eight cells of up to eight bytes at once, with no branch on their sizes or signs.
#pragma once

#include "core/bytes.h"
#include "parse/digits_avx2.h"

#ifdef FLEETFEED_AVX2
namespace fleetfeed {

class ShortNumbers {
 public:
  static constexpr size_t kCells = 8;

  // A lane of 32 bits for each cell. Its value counts only if its flaws are zero. An empty cell has
  // the value 0 and no flaw.
  struct Lanes {
    __m256i values, flaws;
  };

  // The starts are those of a PlainLine.
  [[FLEETFEED_AVX2]] ShortNumbers(const char* line, const uint32_t* starts)
      : sizes_(_mm256_add_epi32(load_vector(starts + 1), ~load_vector(starts))),
        first_(words_at(line, starts)),
        second_(words_at(line, starts + 2)) {}

  [[FLEETFEED_AVX2]] __m256i is_empty() const { return _mm256_cmpeq_epi32(sizes_, __m256i{}); }

  // The values are signed.
  [[FLEETFEED_AVX2]] Lanes decimal_ids() const {
    const __m256i is_negative = has_minus();
    const auto [first, second] = aligned_without(is_negative);
    const auto [values, flaws] = value_of(first, second);
    return {_mm256_sub_epi32(values ^ is_negative, is_negative), flaws};
  }

  // The values are unsigned.
  [[FLEETFEED_AVX2]] Lanes hex_ids() const {
    const auto [first, second] = aligned_without(__m256i{});
    const auto [first_bytes, first_flaws] = bytes_of_hex(first);
    const auto [second_bytes, second_flaws] = bytes_of_hex(second);
    constexpr int64_t kLow = 0x0405060700010203, kHigh = 0x0c0d0e0f08090a0b;
    return {_mm256_shuffle_epi8(_mm256_packus_epi16(first_bytes, second_bytes),
                                _mm256_setr_epi64x(kLow, kHigh, kLow, kHigh)),
            all_flaws(first_flaws, second_flaws)};
  }

  // Each is rounded once: seven digits beside a point are exact in float32, and eight digits are
  // divided by 1.
  [[FLEETFEED_AVX2]] Lanes floats() const {
    const __m256i is_negative = has_minus();
    const auto [first, second] = aligned_without(is_negative);
    const auto [first_digits, first_decimals] = without_point(first);
    const auto [second_digits, second_decimals] = without_point(second);
    const auto [whole, flaws] = value_of(first_digits, second_digits);
    const __m256 powers = _mm256_setr_ps(1e0f, 1e1f, 1e2f, 1e3f, 1e4f, 1e5f, 1e6f, 1e7f);
    const __m256 scales =
        _mm256_permutevar8x32_ps(powers, low_halves(first_decimals, second_decimals));
    const __m256i values = _mm256_castps_si256(_mm256_cvtepi32_ps(whole) / scales);
    return {values | _mm256_slli_epi32(is_negative, 31), flaws};
  }

 private:
  struct Pair {
    __m256i first, second;
  };

  [[FLEETFEED_AVX2]] static __m256i each_byte(uint8_t value) {
    return _mm256_set1_epi64x(value * uint64_t{0x0101010101010101});
  }

  // Of cells 0, 1, 4 and 5. Packing two such vectors, half by half, puts all eight in order.
  [[FLEETFEED_AVX2]] static __m256i words_at(const char* line, const uint32_t* starts) {
    const __m256i a = _mm256_set1_epi64x(load<int64_t>(line + starts[0]));
    const __m256i b = _mm256_set1_epi64x(load<int64_t>(line + starts[1]));
    const __m256i c = _mm256_set1_epi64x(load<int64_t>(line + starts[4]));
    const __m256i d = _mm256_set1_epi64x(load<int64_t>(line + starts[5]));
    return _mm256_blend_epi32(_mm256_blend_epi32(a, b, 0x0c), _mm256_blend_epi32(c, d, 0xc0), 0xf0);
  }

  [[FLEETFEED_AVX2]] static __m256i low_halves(__m256i first, __m256i second) {
    return _mm256_castps_si256(
        _mm256_shuffle_ps(_mm256_castsi256_ps(first), _mm256_castsi256_ps(second), 0x88));
  }

  [[FLEETFEED_AVX2]] static Pair widened(__m256i lanes) {
    return {_mm256_unpacklo_epi32(lanes, __m256i{}), _mm256_unpackhi_epi32(lanes, __m256i{})};
  }

  // A minus counts as one only before something else.
  [[FLEETFEED_AVX2]] __m256i has_minus() const {
    const __m256i first_bytes = _mm256_slli_epi32(low_halves(first_, second_), 24);
    return _mm256_cmpeq_epi32(first_bytes, _mm256_set1_epi32('-' << 24)) &
           _mm256_cmpgt_epi32(sizes_, _mm256_set1_epi32(1));
  }

  // Each cell moves to the end of its word, behind zeros. A digit's byte becomes its value, and a
  // minus becomes one more zero.
  [[FLEETFEED_AVX2]] Pair aligned_without(__m256i minus) const {
    const Pair signs = widened(minus & _mm256_set1_epi32('-' ^ '0'));
    const Pair shifts =
        widened(_mm256_sub_epi32(_mm256_set1_epi32(64), _mm256_slli_epi32(sizes_, 3)));
    return {_mm256_sllv_epi64(first_ ^ signs.first ^ each_byte('0'), shifts.first),
            _mm256_sllv_epi64(second_ ^ signs.second ^ each_byte('0'), shifts.second)};
  }

  // The digits, and how many followed the point. A second point, or one at the end, stays.
  [[FLEETFEED_AVX2]] static Pair without_point(__m256i text) {
    const __m256i points = _mm256_cmpeq_epi8(text, each_byte('.' ^ '0')) & 0x0080808080808080;
    const __m256i up_to_point = points ^ (points - 1);  // All bytes, if there is none.
    return {_mm256_blendv_epi8(text, _mm256_slli_epi64(text, 8), up_to_point & ~(points == 0)),
            _mm256_sad_epu8(~up_to_point & each_byte(1), __m256i{})};
  }

  // The value of each two digits in 16 bits, and the flaws of each byte.
  [[FLEETFEED_AVX2]] static Pair bytes_of_hex(__m256i digits) {
    const __m256i letters = _mm256_sub_epi8(digits | each_byte(0x20), each_byte('A' ^ '0'));
    const __m256i nibbles = _mm256_min_epu8(digits, _mm256_adds_epu8(letters, each_byte(10)));
    return {_mm256_maddubs_epi16(nibbles, _mm256_set1_epi16(1 << 8 | 16)),
            _mm256_min_epu8(_mm256_subs_epu8(digits, each_byte(9)),
                            _mm256_subs_epu8(letters, each_byte(5)))};
  }

  [[FLEETFEED_AVX2]] Lanes value_of(__m256i first, __m256i second) const {
    const __m256i fours = _mm256_packus_epi32(merge_fours(first), merge_fours(second));
    return {
        _mm256_madd_epi16(fours, _mm256_set1_epi32(1 << 16 | 10000)),
        all_flaws(_mm256_subs_epu8(first, each_byte(9)), _mm256_subs_epu8(second, each_byte(9)))};
  }

  [[FLEETFEED_AVX2]] __m256i all_flaws(__m256i first, __m256i second) const {
    return _mm256_packs_epi16(first, second) | _mm256_cmpgt_epi32(sizes_, _mm256_set1_epi32(8));
  }

  const __m256i sizes_, first_, second_;
};

}  // namespace fleetfeed
#endif
