// Numbers from text. The text ends in a newline followed by kPadding readable bytes.
#pragma once

#include <locale.h>
#include <stdlib.h>

#include <cerrno>
#include <cmath>
#include <string>
#ifdef __APPLE__
#include <xlocale.h>
#endif
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "bytes.h"

namespace fleetfeed {

enum class Reading { kOk, kMalformed, kOutOfRange };

inline bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r'; }
inline bool ends_token(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }
inline bool is_digit(char c) { return static_cast<unsigned char>(c - '0') < 10; }

inline const char* token_end(const char* text) {
  while (!ends_token(*text)) ++text;
  return text;
}

constexpr uint64_t kPowersOfTen[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};

// Eight bytes of text, read as digits all at once.
class DigitWord {
 public:
  explicit DigitWord(const char* text) : word_(load<uint64_t>(text) ^ '0' * kEachByte) {}

  bool all_digits() const { return others() == 0; }
  uint64_t value() const { return merge(word_); }

  // For a word that is not all digits: how many it starts with, and their value.
  unsigned leading_count() const { return __builtin_ctzll(others()) / 8; }
  uint64_t leading_value() const { return merge(word_ << 8 << (63 - __builtin_ctzll(others()))); }

 private:
  static constexpr uint64_t kEachByte = 0x0101010101010101;

  // A byte above 9 reaches its top bit. A carry can spoil only bytes after the first of them.
  uint64_t others() const { return ((word_ + (0x80 - 10) * kEachByte) | word_) & 0x80 * kEachByte; }

  // Neighbouring lanes merge three times: digits, pairs, fours.
  static uint64_t merge(uint64_t lanes) {
    lanes = (lanes * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ff;
    lanes = (lanes * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffff;
    return (lanes * (uint64_t{10000} << 32 | 1)) >> 32;
  }

  uint64_t word_;
};

// Whether the text starts with sixteen digits; if so, `value` is theirs.
inline bool read_sixteen_digits(const char* text, uint64_t& value) {
#ifdef __SSE2__  // Every x86-64 processor has it.
  __m128i lanes = _mm_xor_si128(load<__m128i>(text), _mm_set1_epi8('0'));
  if (_mm_movemask_epi8(_mm_adds_epu8(lanes, _mm_set1_epi8(0x80 - 10)))) return false;
  lanes = _mm_srli_epi16(_mm_mullo_epi16(lanes, _mm_set1_epi16(10 << 8 | 1)), 8);
  lanes = _mm_madd_epi16(lanes, _mm_set1_epi32(1 << 16 | 100));
  lanes = _mm_madd_epi16(_mm_packs_epi32(lanes, lanes), _mm_set1_epi32(1 << 16 | 10000));
  const uint64_t halves = load<uint64_t>(&lanes);
  value = uint32_t(halves) * kPowersOfTen[8] + (halves >> 32);
#else
  const DigitWord first(text), second(text + 8);
  if (!first.all_digits() || !second.all_digits()) return false;
  value = first.value() * kPowersOfTen[8] + second.value();
#endif
  return true;
}

inline bool append_overflows(uint64_t& value, unsigned count, uint64_t digits) {
  return __builtin_mul_overflow(value, kPowersOfTen[count], &value) ||
         __builtin_add_overflow(value, digits, &value);
}

// Appends the digits at `text` to `value`, and returns their end.
inline const char* append_digits(const char* text, uint64_t& value, bool& overflow) {
  DigitWord word(text);
  for (; word.all_digits(); word = DigitWord(text += 8)) {
    overflow |= append_overflows(value, 8, word.value());
  }
  overflow |= append_overflows(value, word.leading_count(), word.leading_value());
  return text + word.leading_count();
}

// Branches rather than arithmetic: predicted, they keep the sign off the critical path.
inline bool read_sign(const char*& text) {
  if (__builtin_expect(is_digit(*text), 1)) return false;
  const bool negative = *text == '-';
  text += negative || *text == '+';
  return negative;
}

// An integer from -2^63 to 2^64 - 1, as its 64 bits. `text` moves only on success.
inline Reading read_id(const char*& text, uint64_t& id) {
  const char* digits = text;
  const bool negative = read_sign(digits);
  uint64_t value = 0;
  bool overflow = false;
  const char* end = append_digits(digits, value, overflow);
  if (end == digits || !ends_token(*end)) return Reading::kMalformed;
  if (overflow || (negative && value > uint64_t{1} << 63)) return Reading::kOutOfRange;
  id = negative ? 0 - value : value;
  text = end;
  return Reading::kOk;
}

// The shortcut for nearly every id: bare digits and a space, which `text` moves past.
[[gnu::always_inline]] inline bool read_plain(const char*& text, uint64_t& id) {
  const char* end = text;
  uint64_t value;
  if (const DigitWord first(text); !first.all_digits()) {
    if (first.leading_count() == 0) return false;
    value = first.leading_value();
    end += first.leading_count();
  } else {
    const bool is_long = read_sixteen_digits(text, value);
    if (!is_long) value = first.value();
    const DigitWord last(end += is_long ? 16 : 8);
    if (last.all_digits() || append_overflows(value, last.leading_count(), last.leading_value())) {
      return false;
    }
    end += last.leading_count();
  }
  if (*end != ' ') return false;
  id = value;
  text = end + 1;
  return true;
}

// The shortcut for a float like "0.123456 ". Integers up to 2^24 are exact in float32, so the
// division is the only rounding.
[[gnu::always_inline]] inline bool read_plain(const char*& text, float& value) {
  static constexpr float kScale[] = {1e0f, 1e1f, 1e2f, 1e3f, 1e4f, 1e5f, 1e6f, 1e7f};
  const DigitWord fraction(text + 2);
  if (!is_digit(text[0]) || text[1] != '.' || fraction.all_digits()) return false;
  const unsigned count = fraction.leading_count();
  const int32_t mantissa = (text[0] - '0') * kPowersOfTen[count] + fraction.leading_value();
  if (text[2 + count] != ' ' || mantissa > 1 << 24) return false;
  value = float(mantissa) / kScale[count];
  text += 3 + count;
  return true;
}

// Whatever the C library reads as a float, correctly rounded, whatever the process's locale.
[[gnu::noinline]] inline Reading read_any_float(const char*& text, float& value) {
  static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string token(text, token_end(text));
  // strtof would skip a control character and swallow the tail of "nan(...)".
  if (token.empty() || token.front() < ' ' || token.back() == ')') return Reading::kMalformed;
  char* end;
  errno = 0;
  value = strtof_l(token.c_str(), &end, c_locale);
  if (end != token.c_str() + token.size()) return Reading::kMalformed;
  if (errno == ERANGE && std::isinf(value)) return Reading::kOutOfRange;
  text += token.size();
  return Reading::kOk;
}

// The float32 nearest to the text. `text` moves only on success.
inline Reading read_float(const char*& text, float& value) {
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
    if (end == power_digits || power > 99) return read_any_float(text, value);
    exponent += shrinks ? -int64_t(power) : int64_t(power);
  }
  // Within these exponents the result is zero or a normal, finite float32.
  if (unusual || !ends_token(*end) || exponent < -22 || exponent > 18) {
    return read_any_float(text, value);
  }
  const double near = exponent < 0 ? double(mantissa) / kExactPowers[-exponent]
                                   : double(mantissa) * kExactPowers[exponent];
  // Two roundings leave `near` within 2 units in its last place of the truth. It therefore rounds
  // to the right float32 unless the 29 bits that go are about that close to a tie.
  constexpr uint64_t kTie = uint64_t{1} << 28, kMargin = 4;
  const uint64_t dropped_bits = load<uint64_t>(&near) & (2 * kTie - 1);
  if (dropped_bits - (kTie - kMargin) <= 2 * kMargin) return read_any_float(text, value);
  value = float(negative ? -near : near);
  text = end;
  return Reading::kOk;
}

}  // namespace fleetfeed
