// Ids from decimal and hexadecimal text.
#pragma once

#include <charconv>

#include "parse/digits.h"

namespace fleetfeed {

// An integer from -2^63 to 2^64 - 1, as its 64 bits. `text` moves only on success.
template <class End>
ParseStatus read_id_in(End token, const char*& text, uint64_t& id) {
  const char* digits = text;
  const bool negative = read_sign(digits);
  uint64_t value = 0;
  bool overflow = false;
  const char* end = append_digits(digits, value, overflow);
  if (end == digits || !token.is_end(end)) return ParseStatus::kMalformed;
  if (overflow || (negative && value > uint64_t{1} << 63)) return ParseStatus::kOutOfRange;
  id = negative ? 0 - value : value;
  text = end;
  return ParseStatus::kOk;
}

inline ParseStatus read_id(const char*& text, uint64_t& id) {
  return read_id_in(EndsAtBlank{}, text, id);
}

// The fast path for nearly every id: bare digits and a space, which `text` moves past.
[[gnu::always_inline]] inline bool try_read_fast(const char*& text, uint64_t& id) {
  size_t count = count_digits(text);
  uint64_t value;
  if (count == 16) {
    const unsigned rest = count_digits(text + 16);
    value = value_of_sixteen_digits(text);
    if (rest > 4 || append_overflows(value, rest, value_of_few_digits(text + 16, rest))) {
      return false;
    }
    count += rest;
  } else if (count != 0) {
    value = value_of_many_digits(text, count);
  } else {
    return false;
  }
  if (text[count] != ' ') return false;
  id = value;
  text += count + 1;
  return true;
}

inline ParseStatus read_hex(std::string_view text, uint64_t& id) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id, 16);
  if (end != text.data() + text.size() || text.empty()) return ParseStatus::kMalformed;
  return error == std::errc() ? ParseStatus::kOk : ParseStatus::kOutOfRange;
}

// The fast path for Criteo's ids, which checks and converts all eight digits in one 64-bit word.
inline bool read_eight_hex_digits(std::string_view text, uint64_t& id) {
  constexpr uint64_t kEach = 0x0101010101010101, kTop = 0x80 * kEach;
  if (text.size() != 8) return false;
  const uint64_t word = load<uint64_t>(text.data());
  const auto within = [](uint64_t bytes, char first, char last) {
    return (bytes + (0x80 - first) * kEach) & ~(bytes + (0x7f - last) * kEach) & kTop;
  };
  const uint64_t letters = within(word | 0x20 * kEach, 'a', 'f');
  if ((word & kTop) || (letters | within(word, '0', '9')) != kTop) return false;
  uint64_t lanes = (word & 0x0f * kEach) + (letters >> 7) * 9;
  lanes = (lanes << 4 | lanes >> 8) & 0x00ff00ff00ff00ff;
  lanes = (lanes << 8 | lanes >> 16) & 0x0000ffff0000ffff;
  id = uint32_t(lanes << 16 | lanes >> 32);
  return true;
}

inline bool read_short_id(std::string_view text, uint64_t& id) {
  if (!is_digits(text, 15)) return false;
  id = value_of_many_digits(text.data(), text.size());
  return true;
}

// A cell's id. kPadding readable bytes follow the text, of which the first is no part of it.
[[gnu::always_inline]] inline bool read_bare_id(std::string_view text, bool hex, uint64_t& id) {
  if (hex) return read_eight_hex_digits(text, id) || read_hex(text, id) == ParseStatus::kOk;
  const char* at = text.data();
  return read_short_id(text, id) ||
         read_id_in(EndsAt{at + text.size()}, at, id) == ParseStatus::kOk;
}

}  // namespace fleetfeed
