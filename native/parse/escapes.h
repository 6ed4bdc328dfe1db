// Undoes the backslash escapes of Python and JSON.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

namespace fleetfeed {

// Reads a character's code, if the text begins with \x, \u or \U.
inline bool take_code(std::string_view& text, uint32_t& code) {
  if (text.size() < 4 || text[0] != '\\') return false;
  const size_t size = text[1] == 'x' ? 4 : text[1] == 'u' ? 6 : text[1] == 'U' ? 10 : 0;
  if (size == 0 || size > text.size()) return false;
  const char* const end = text.data() + size;
  if (std::from_chars(text.data() + 2, end, code, 16).ptr != end) return false;
  text.remove_prefix(size);
  return true;
}

inline void append_utf8(std::string& out, uint32_t code) {
  const unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  out += char(more ? 0xff80 >> more | code >> 6 * more : code);
  for (unsigned left = more; left--;) out += char(0x80 | (code >> 6 * left & 0x3f));
}

inline std::string unescaped(std::string_view text) {
  constexpr std::string_view kLetters = "nrtbf\\/'\"", kMeanings = "\n\r\t\b\f\\/'\"";
  std::string out;
  while (!text.empty()) {
    uint32_t code = 0, low = 0;
    if (take_code(text, code)) {
      // JSON writes a character beyond 16 bits as two surrogates.
      std::string_view rest = text;
      if (code >> 10 == 0x36 && take_code(rest, low) && low >> 10 == 0x37) {
        code = (code << 10) + low - 0x35fdc00;
        text = rest;
      }
      append_utf8(out, code);
      continue;
    }
    const size_t letter = text[0] == '\\' && text.size() > 1 ? kLetters.find(text[1]) : text.npos;
    out += letter == text.npos ? text[0] : kMeanings[letter];
    text.remove_prefix(letter == text.npos ? 1 : 2);
  }
  return out;
}

}  // namespace fleetfeed
