// Numbers from text. The text ends in a newline followed by kPadding readable bytes.
#pragma once

#include <locale.h>
#include <stdlib.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <string>
#ifdef __APPLE__
#include <xlocale.h>
#endif
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "core/bytes.h"

namespace fleetfeed {

enum class Reading { kOk, kMalformed, kOutOfRange };

inline bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r'; }
inline bool ends_token(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }
inline bool is_digit(char c) { return static_cast<unsigned char>(c - '0') < 10; }

inline const char* token_end(const char* text) {
  while (!ends_token(*text)) ++text;
  return text;
}

// Where a number must end: at a blank, or at a place that is known.
struct EndsAtBlank {
  bool is(const char* text) const { return ends_token(*text); }
  const char* after(const char* text) const { return token_end(text); }
};

struct EndsAt {
  const char* end;

  bool is(const char* text) const { return text == end; }
  const char* after(const char*) const { return end; }
};

constexpr uint64_t kPowersOfTen[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};

// The value of 1 to 8 digits. Neighbouring lanes merge three times: digits, pairs, fours.
inline uint64_t value_of_digits(const char* text, unsigned count) {
  uint64_t lanes = load<uint64_t>(text) << (64 - 8 * count) & 0x0f0f0f0f0f0f0f0f;
  lanes = (lanes * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ff;
  lanes = (lanes * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffff;
  return (lanes * (uint64_t{10000} << 32 | 1)) >> 32;
}

// The same for 0 to 4 digits, in fewer steps.
inline uint32_t value_of_few_digits(const char* text, unsigned count) {
  uint32_t lanes = uint64_t{load<uint32_t>(text)} << (32 - 8 * count) & 0x0f0f0f0f;
  lanes = (lanes * (10 << 8 | 1)) >> 8 & 0x00ff00ff;
  return (lanes * (100 << 16 | 1)) >> 16;
}

#ifdef __SSE2__  // Every x86-64 processor has it.

inline __m128i digit_lanes(const char* text) {
  return _mm_xor_si128(load<__m128i>(text), _mm_set1_epi8('0'));
}

// How many digits the text starts with, up to 16.
inline unsigned count_digits(const char* text) {
  // A byte above 9 reaches its top bit.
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
    // A byte above 9 reaches its top bit. A carry can spoil only bytes after the first of them.
    const uint64_t others = ((word + (0x80 - 10) * kEachByte) | word) & 0x80 * kEachByte;
    if (others) return at + __builtin_ctzll(others) / 8;
  }
  return 16;
}

inline uint64_t value_of_sixteen_digits(const char* text) {
  return value_of_digits(text, 8) * kPowersOfTen[8] + value_of_digits(text + 8, 8);
}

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

// Branches rather than arithmetic: predicted, they keep the sign off the critical path.
inline bool read_sign(const char*& text) {
  if (__builtin_expect(is_digit(*text), 1)) return false;
  const bool negative = *text == '-';
  text += negative || *text == '+';
  return negative;
}

// An integer from -2^63 to 2^64 - 1, as its 64 bits. `text` moves only on success.
template <class End>
Reading read_id_in(End token, const char*& text, uint64_t& id) {
  const char* digits = text;
  const bool negative = read_sign(digits);
  uint64_t value = 0;
  bool overflow = false;
  const char* end = append_digits(digits, value, overflow);
  if (end == digits || !token.is(end)) return Reading::kMalformed;
  if (overflow || (negative && value > uint64_t{1} << 63)) return Reading::kOutOfRange;
  id = negative ? 0 - value : value;
  text = end;
  return Reading::kOk;
}

inline Reading read_id(const char*& text, uint64_t& id) {
  return read_id_in(EndsAtBlank{}, text, id);
}

// The shortcut for nearly every id: bare digits and a space, which `text` moves past.
[[gnu::always_inline]] inline bool read_plain(const char*& text, uint64_t& id) {
  size_t count = count_digits(text);
  uint64_t value;
  if (count == 16) {
    const unsigned rest = count_digits(text + 16);
    value = value_of_sixteen_digits(text);
    if (rest > 4 || append_overflows(value, rest, value_of_few_digits(text + 16, rest))) {
      return false;
    }
    count += rest;
  } else if (count - 1 < 8) {
    value = value_of_digits(text, count);
  } else if (count) {
    value =
        value_of_digits(text, count - 8) * kPowersOfTen[8] + value_of_digits(text + count - 8, 8);
  } else {
    return false;
  }
  if (text[count] != ' ') return false;
  id = value;
  text += count + 1;
  return true;
}

// The shortcut for a float like "0.123456 ". Integers up to 2^24 are exact in float32, so the
// division is the only rounding.
[[gnu::always_inline]] inline bool read_plain(const char*& text, float& value) {
  static constexpr float kScale[] = {1e0f, 1e1f, 1e2f, 1e3f, 1e4f, 1e5f, 1e6f, 1e7f};
  const unsigned count = count_digits(text + 2);
  if (!is_digit(text[0]) || text[1] != '.' || count < 1 || count > 7) return false;
  const int32_t mantissa = (text[0] - '0') * kPowersOfTen[count] + value_of_digits(text + 2, count);
  if (text[2 + count] != ' ' || mantissa > 1 << 24) return false;
  value = float(mantissa) / kScale[count];
  text += 3 + count;
  return true;
}

// Whatever the C library reads as a float, correctly rounded, whatever the process's locale.
[[gnu::noinline]] inline Reading read_any_float(const char*& text, const char* stop, float& value) {
  static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string token(text, stop);
  // strtof would skip a control character and swallow the tail of "nan(...)".
  if (token.empty() || token.front() <= ' ' || token.back() == ')') return Reading::kMalformed;
  char* end;
  errno = 0;
  value = strtof_l(token.c_str(), &end, c_locale);
  if (end != token.c_str() + token.size()) return Reading::kMalformed;
  if (errno == ERANGE && std::isinf(value)) return Reading::kOutOfRange;
  text += token.size();
  return Reading::kOk;
}

// The float32 nearest to the text. `text` moves only on success.
template <class End>
Reading read_float_in(End token, const char*& text, float& value) {
  static constexpr double kExactPowers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                            1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                            1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  const char* digits = text;
  const bool negative = read_sign(digits);
  uint64_t mantissa = 0;
  int64_t exponent = 0;
  bool unusual = !is_digit(*digits);
  const char* end = digits + 1;
  if (!unusual && *end == '.') {
    mantissa = *digits - '0';
  } else {
    end = append_digits(digits, mantissa, unusual);
  }
  if (*end == '.') {
    const char* fraction = end + 1;
    end = append_digits(fraction, mantissa, unusual);
    exponent = fraction - end;
  }
  if ((*end | 0x20) == 'e') {
    const char* power_digits = end + 1;
    const bool shrinks = read_sign(power_digits);
    uint64_t power = 0;
    end = append_digits(power_digits, power, unusual);
    if (end == power_digits || power > 99) return read_any_float(text, token.after(text), value);
    exponent += shrinks ? -int64_t(power) : int64_t(power);
  }
  // Within these exponents the result is zero or a normal, finite float32.
  if (unusual || !token.is(end) || exponent < -22 || exponent > 18) {
    return read_any_float(text, token.after(text), value);
  }
  const double near = exponent < 0 ? double(mantissa) / kExactPowers[-exponent]
                                   : double(mantissa) * kExactPowers[exponent];
  // Two roundings leave `near` within 2 units in its last place of the truth. It therefore rounds
  // to the right float32 unless the 29 bits that go are about that close to a tie.
  constexpr uint64_t kTie = uint64_t{1} << 28, kMargin = 4;
  const uint64_t dropped_bits = load<uint64_t>(&near) & (2 * kTie - 1);
  if (dropped_bits - (kTie - kMargin) <= 2 * kMargin)
    return read_any_float(text, token.after(text), value);
  value = float(negative ? -near : near);
  text = end;
  return Reading::kOk;
}

inline Reading read_float(const char*& text, float& value) {
  return read_float_in(EndsAtBlank{}, text, value);
}

}  // namespace fleetfeed
