// The tokens of a line of JSON.
#pragma once

#include <cctype>
#include <deque>

#include "parse/escapes.h"
#include "parse/text.h"

namespace fleetfeed {

struct BadJson {
  const char* problem;
};

struct JsonValue {
  enum Kind { kNull, kTrue, kFalse, kInteger, kReal, kString, kObject } kind;
  std::string_view text;  // A string's is without its quotes and escapes.
};

// The line ends in a newline, followed by kPadding readable bytes. No method moves past that.
class JsonText {
 public:
  void begin(const char* line) {
    at_ = line;
    unescaped_.clear();
  }

  const char* position() const { return at_; }
  void return_to(const char* position) { at_ = position; }

  // The next character that is not a blank.
  char peek() {
    while (is_blank(*at_)) ++at_;
    return *at_;
  }

  // Calls visit() with the text at each item of the list that comes next.
  template <class Visit>
  void for_each_item(Visit visit) {
    ++at_;
    if (take(']')) return;
    do visit();
    while (take(','));
    expect(']', "expected a comma or the end of the list");
  }

  // Calls visit(key) with the text at each value of the object that comes next.
  template <class Visit>
  void for_each_member(Visit visit) {
    ++at_;
    if (take('}')) return;
    do {
      expect('"', "expected a key in double quotes");
      const std::string_view key = rest_of_string(true);
      expect(':', "expected a colon");
      visit(key);
    } while (take(','));
    expect('}', "expected a comma or the end of the object");
  }

  // Any value but a list or an object. Python writes NaN and Infinity, which JSON lacks.
  JsonValue take_scalar(bool is_wanted) {
    if (take('"')) return {JsonValue::kString, rest_of_string(is_wanted)};
    const char* const start = at_;
    if (is_digit(at_[*at_ == '-'])) return take_number();
    if (take_word("null")) return {JsonValue::kNull, {}};
    if (take_word("true")) return {JsonValue::kTrue, {}};
    if (take_word("false")) return {JsonValue::kFalse, {}};
    if (!take_word("NaN") && !take_word("Infinity") && !take_word("-Infinity")) {
      fail("expected a value");
    }
    return {JsonValue::kReal, between(start, at_)};
  }

 private:
  bool take(char mark) { return peek() == mark && ++at_; }

  void expect(char mark, const char* problem) {
    if (!take(mark)) fail(problem);
  }

  bool take_word(std::string_view word) {
    return std::memcmp(at_, word.data(), word.size()) == 0 && (at_ += word.size());
  }

  void take_digits() {
    if (!is_digit(*at_)) fail("expected a digit");
    for (unsigned count = 16; count == 16;) at_ += count = count_digits(at_);
  }

  JsonValue take_number() {
    const char* const start = at_;
    at_ += *at_ == '-';
    if (*at_ == '0' && is_digit(at_[1])) fail("a number begins with 0");
    take_digits();
    const char* const whole_end = at_;
    if (*at_ == '.') {
      ++at_;
      take_digits();
    }
    if (lower(*at_) == 'e') {
      at_ += 1 + (at_[1] == '-' || at_[1] == '+');
      take_digits();
    }
    return {at_ == whole_end ? JsonValue::kInteger : JsonValue::kReal, between(start, at_)};
  }

  std::string_view rest_of_string(bool unescapes) {
    const char* const start = at_;
    bool has_escapes = false;
    for (skip_plain_text(); *at_ != '"'; skip_plain_text()) {
      if (*at_ == '\n') fail("a string is never closed");
      skip_escape();
      has_escapes = true;
    }
    const std::string_view text = between(start, at_++);
    return has_escapes && unescapes ? unescaped_.emplace_back(unescaped(text)) : text;
  }

  // Moves to the next quote, backslash or newline, eight bytes at a time.
  void skip_plain_text() {
    constexpr uint64_t kEach = 0x0101010101010101;
    for (;; at_ += 8) {
      const uint64_t word = load<uint64_t>(at_);
      const auto has = [word](char mark) {
        const uint64_t differences = word ^ mark * kEach;
        return (differences - kEach) & ~differences & 0x80 * kEach;
      };
      if (const uint64_t found = has('"') | has('\\') | has('\n')) {
        at_ += __builtin_ctzll(found) / 8;
        return;
      }
    }
  }

  void skip_escape() {
    const bool is_code = at_[1] == 'u' && std::all_of(at_ + 2, at_ + 6, [](unsigned char digit) {
                           return std::isxdigit(digit);
                         });
    if (!is_code && std::string_view("\"\\/bfnrt").find(at_[1]) == std::string_view::npos) {
      fail("a backslash escapes nothing");
    }
    at_ += 2;
  }

  [[noreturn, gnu::cold]] void fail(const char* problem) const { throw BadJson{problem}; }

  const char* at_ = nullptr;
  std::deque<std::string> unescaped_;
};

}  // namespace fleetfeed
