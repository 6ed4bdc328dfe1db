// Small tools for the text of cells.
#pragma once

#include <string>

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

inline bool equals_in_any_case(std::string_view left, std::string_view right) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c | 32 : c; };
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [&](char a, char b) { return lower(a) == lower(b); });
}

inline bool is_any_case_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::any_of(words.begin(), words.end(),
                     [&](std::string_view word) { return equals_in_any_case(text, word); });
}

// A copy that may be read past its end, as the number readers do.
inline std::string_view padded(std::string& text) {
  text.append(kPadding + 1, '\n');
  return {text.data(), text.size() - kPadding - 1};
}

}  // namespace fleetfeed
