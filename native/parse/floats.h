// Reads floats, each rounded to the nearest float32. fast_float has no package on PyPI, and both it
// and std::from_chars are slower on the usual forms, such as 12.345678.
#pragma once

#include <locale.h>
#include <stdlib.h>

#include <cerrno>
#include <cmath>
#include <string>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "parse/digits.h"

namespace fleetfeed {

// The fast path for a float like "0.123456 ". Integers up to 2^24 are exact in float32, so the
// division is the only rounding.
[[gnu::always_inline]] inline bool try_read_fast(const char*& text, float& value) {
  static constexpr float kScale[] = {1e0f, 1e1f, 1e2f, 1e3f, 1e4f, 1e5f, 1e6f, 1e7f};
  const unsigned count = count_digits(text + 2);
  if (!is_digit(text[0]) || text[1] != '.' || count < 1 || count > 7) return false;
  const int32_t mantissa = (text[0] - '0') * kPowersOfTen[count] + value_of_digits(text + 2, count);
  if (text[2 + count] != ' ' || mantissa > 1 << 24) return false;
  value = float(mantissa) / kScale[count];
  text += 3 + count;
  return true;
}

// With this, the process's locale has no effect on the C library's number readers.
inline locale_t c_locale() {
  static const locale_t locale = newlocale(LC_ALL_MASK, "C", nullptr);
  return locale;
}

// The slow path, for every form that the C library reads.
[[gnu::noinline]] inline ParseStatus read_float_with_libc(const char*& text, const char* stop,
                                                          float& value) {
  const std::string token(text, stop);
  // strtof would skip a control character and swallow the tail of "nan(...)".
  if (token.empty() || token.front() <= ' ' || token.back() == ')') return ParseStatus::kMalformed;
  char* end;
  errno = 0;
  value = strtof_l(token.c_str(), &end, c_locale());
  if (end != token.c_str() + token.size()) return ParseStatus::kMalformed;
  if (errno == ERANGE && std::isinf(value)) return ParseStatus::kOutOfRange;
  text += token.size();
  return ParseStatus::kOk;
}

// The float32 nearest to the text. `text` moves only on success.
template <class End>
ParseStatus read_float_in(End token, const char*& text, float& value) {
  static constexpr double kExactPowers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                            1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                            1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  const auto fall_back = [&] { return read_float_with_libc(text, token.find_end(text), value); };
  const char* digits = text;
  const bool negative = read_sign(digits);
  uint64_t mantissa = 0;
  int64_t exponent = 0;
  bool needs_libc = !is_digit(*digits);
  const char* end = digits + 1;
  if (!needs_libc && *end == '.') {
    mantissa = *digits - '0';
  } else {
    end = append_digits(digits, mantissa, needs_libc);
  }
  if (*end == '.') {
    const char* fraction = end + 1;
    end = append_digits(fraction, mantissa, needs_libc);
    exponent = fraction - end;
  }
  if (*end == 'e' || *end == 'E') {
    const char* power_digits = end + 1;
    const bool is_negative_power = read_sign(power_digits);
    uint64_t power = 0;
    end = append_digits(power_digits, power, needs_libc);
    if (end == power_digits || power > 99) return fall_back();
    exponent += is_negative_power ? -int64_t(power) : int64_t(power);
  }
  // Within these exponents the result is zero or a normal, finite float32.
  if (needs_libc || !token.is_end(end) || exponent < -22 || exponent > 18) return fall_back();
  const double near = exponent < 0 ? double(mantissa) / kExactPowers[-exponent]
                                   : double(mantissa) * kExactPowers[exponent];
  // Two roundings leave `near` within 2 units in its last place of the truth. It therefore rounds
  // to the right float32 unless the 29 bits that float32 drops are about that close to a tie.
  constexpr uint64_t kTie = uint64_t{1} << 28, kMargin = 4;
  const uint64_t dropped_bits = load<uint64_t>(&near) & (2 * kTie - 1);
  if (dropped_bits >= kTie - kMargin && dropped_bits <= kTie + kMargin) return fall_back();
  value = float(negative ? -near : near);
  text = end;
  return ParseStatus::kOk;
}

inline ParseStatus read_float(const char*& text, float& value) {
  return read_float_in(EndsAtBlank{}, text, value);
}

// A cell's float. kPadding readable bytes follow the text, of which the first is no part of it.
[[gnu::always_inline]] inline bool read_bare_float(std::string_view text, float& value) {
  const char* at = text.data();
  if (!is_digits(text, 7)) {  // Up to seven digits are exact in a float.
    return read_float_in(EndsAt{at + text.size()}, at, value) == ParseStatus::kOk;
  }
  value = int32_t(value_of_digits(at, text.size()));
  return true;
}

}  // namespace fleetfeed
