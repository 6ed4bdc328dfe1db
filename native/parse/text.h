// Small tools for the text of cells.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "parse/digits.h"

namespace fleetfeed {

inline std::string_view between(const char* from, const char* to) {
  return {from, size_t(to - from)};
}

inline std::string_view trimmed(std::string_view text) {
  const auto is_space = [](char c) { return uint8_t(c) <= ' ' && ends_token(c); };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

inline bool starts_with(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

inline bool take_prefix(std::string_view& text, std::string_view start) {
  if (!starts_with(text, start)) return false;
  text.remove_prefix(start.size());
  return true;
}

inline std::string_view take_digits(std::string_view& text) {
  const size_t count = std::find_if_not(text.begin(), text.end(), is_digit) - text.begin();
  return std::exchange(text, text.substr(count)).substr(0, count);
}

inline char lower(char c) { return c >= 'A' && c <= 'Z' ? c | 32 : c; }

inline bool equals_in_any_case(std::string_view left, std::string_view right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](char a, char b) { return lower(a) == lower(b); });
}

inline bool is_any_case_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::any_of(words.begin(), words.end(),
                     [&](std::string_view word) { return equals_in_any_case(text, word); });
}

// As strict as Python's decoder: no overlong forms, surrogates or codes beyond Unicode's.
// Reads the character that the text begins with, if that is UTF-8.
inline bool take_character(std::string_view& text, uint32_t& code) {
  constexpr uint32_t kLeastCode[] = {0, 0x80, 0x800, 0x10000};
  const uint8_t first = text[0];
  const size_t more = (first >= 0x80) + (first >= 0xe0) + (first >= 0xf0);
  if (more && (first < 0xc0 || first >= 0xf8 || more >= text.size())) return false;
  code = more ? first & 0x3f >> more : first;
  for (size_t at = 1; at <= more; ++at) {
    if ((text[at] & 0xc0) != 0x80) return false;
    code = code << 6 | (text[at] & 0x3f);
  }
  if (code < kLeastCode[more] || code > 0x10ffff || code >> 11 == 0x1b) return false;
  text.remove_prefix(1 + more);
  return true;
}

inline bool is_utf8(std::string_view text) {
  for (uint32_t code; !text.empty();) {
    if (uint8_t(text[0]) < 0x80) {
      text.remove_prefix(1);
    } else if (!take_character(text, code)) {
      return false;
    }
  }
  return true;
}

// A copy that may be read past its end, as the number readers do.
inline std::string_view padded(std::string& text) {
  text.append(kPadding + 1, '\n');
  return {text.data(), text.size() - kPadding - 1};
}

}  // namespace fleetfeed
