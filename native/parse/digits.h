// Finds digits and converts them. The text ends in a newline followed by kPadding readable bytes.
#pragma once

#include <algorithm>
#include <string_view>

#include "core/bytes.h"
#include "core/simd.h"

namespace fleetfeed {

enum class ParseStatus { kOk, kMalformed, kOutOfRange };

inline bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r'; }
inline bool ends_token(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }
inline bool is_digit(char c) { return static_cast<unsigned char>(c - '0') < 10; }

inline const char* token_end(const char* text) {
  while (!ends_token(*text)) ++text;
  return text;
}

// A MultiSlot number ends at a blank, while the end of a cell is known before it is read.
struct EndsAtBlank {
  bool is_end(const char* text) const { return ends_token(*text); }
  const char* find_end(const char* text) const { return token_end(text); }
};

struct EndsAt {
  const char* end;

  bool is_end(const char* text) const { return text == end; }
  const char* find_end(const char*) const { return end; }
};

constexpr uint64_t kPowersOfTen[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};

// The value of 1 to 8 digits. Three multiplications join them into pairs, fours and one eight.
inline uint64_t value_of_digits(const char* text, unsigned count) {
  uint64_t lanes = load<uint64_t>(text) << (64 - 8 * count) & 0x0f0f0f0f0f0f0f0f;
  lanes = (lanes * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ff;
  lanes = (lanes * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffff;
  return (lanes * (uint64_t{10000} << 32 | 1)) >> 32;
}

// The value of 0 to 4 digits, which takes one multiplication fewer.
inline uint32_t value_of_few_digits(const char* text, unsigned count) {
  uint32_t lanes = uint64_t{load<uint32_t>(text)} << (32 - 8 * count) & 0x0f0f0f0f;
  lanes = (lanes * (10 << 8 | 1)) >> 8 & 0x00ff00ff;
  return (lanes * (100 << 16 | 1)) >> 16;
}

// The value of 1 to 16 digits.
inline uint64_t value_of_many_digits(const char* text, unsigned count) {
  if (count <= 8) return value_of_digits(text, count);
  return value_of_digits(text, count - 8) * kPowersOfTen[8] + value_of_digits(text + count - 8, 8);
}

#ifdef FLEETFEED_SSE2

inline __m128i digit_lanes(const char* text) {
  return _mm_xor_si128(load<__m128i>(text), _mm_set1_epi8('0'));
}

// How many digits the text starts with, up to 16.
inline unsigned count_digits(const char* text) {
  // The addition sets the top bit of every byte above 9.
  const __m128i others = _mm_adds_epu8(digit_lanes(text), _mm_set1_epi8(0x80 - 10));
  return __builtin_ctz(_mm_movemask_epi8(others) | 1 << 16);
}

inline uint64_t value_of_sixteen_digits(const char* text) {
  __m128i lanes = digit_lanes(text);
  lanes = _mm_srli_epi16(_mm_mullo_epi16(lanes, _mm_set1_epi16(10 << 8 | 1)), 8);
  lanes = _mm_madd_epi16(lanes, _mm_set1_epi32(1 << 16 | 100));
  lanes = _mm_madd_epi16(_mm_packs_epi32(lanes, lanes), _mm_set1_epi32(1 << 16 | 10000));
  const uint64_t halves = load<uint64_t>(&lanes);
  return uint32_t(halves) * kPowersOfTen[8] + (halves >> 32);
}

#else

inline unsigned count_digits(const char* text) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  for (unsigned at = 0; at < 16; at += 8) {
    const uint64_t word = load<uint64_t>(text + at) ^ '0' * kEachByte;
    // The addition sets the top bit of every byte above 9. Its carries spoil only later bytes.
    const uint64_t others = ((word + (0x80 - 10) * kEachByte) | word) & 0x80 * kEachByte;
    if (others) return at + __builtin_ctzll(others) / 8;
  }
  return 16;
}

inline uint64_t value_of_sixteen_digits(const char* text) { return value_of_many_digits(text, 16); }

#endif

inline bool append_overflows(uint64_t& value, unsigned count, uint64_t digits) {
  return __builtin_mul_overflow(value, kPowersOfTen[count], &value) ||
         __builtin_add_overflow(value, digits, &value);
}

// Appends the digits at `text` to `value`, and returns their end.
inline const char* append_digits(const char* text, uint64_t& value, bool& overflow) {
  while (const unsigned count = std::min(count_digits(text), 8u)) {
    overflow |= append_overflows(value, count, value_of_digits(text, count));
    text += count;
    if (count < 8) break;
  }
  return text;
}

// Skips a sign and returns whether it is a minus. A branch is faster here than arithmetic.
inline bool read_sign(const char*& text) {
  if (__builtin_expect(is_digit(*text), 1)) return false;
  const bool negative = *text == '-';
  text += negative || *text == '+';
  return negative;
}

inline bool is_digits(std::string_view text, size_t max_size) {
  return !text.empty() && text.size() <= max_size && count_digits(text.data()) == text.size();
}

}  // namespace fleetfeed
