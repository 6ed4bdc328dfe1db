// What the formats with named fields share: values of known extent, gathered input by input.
#pragma once

#include <charconv>
#include <optional>

#include "core/xxh64.h"
#include "parse/parser.h"

namespace fleetfeed {

inline Reading read_hex(std::string_view text, uint64_t& id) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id, 16);
  if (end != text.data() + text.size() || text.empty()) return Reading::kMalformed;
  return error == std::errc() ? Reading::kOk : Reading::kOutOfRange;
}

// The shortcut for Criteo's ids, with a byte of the word for each digit.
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

inline bool is_digits(std::string_view text, size_t most) {
  return text.size() - 1 < most && count_digits(text.data()) == text.size();
}

inline bool read_short_id(std::string_view text, uint64_t& id) {
  if (!is_digits(text, 15)) return false;
  const size_t high = text.size() > 8 ? text.size() - 8 : 0;
  id = value_of_digits(text.data() + high, text.size() - high);
  if (high) id += value_of_digits(text.data(), high) * kPowersOfTen[8];
  return true;
}

class NamedParser : public Parser {
 public:
  using Parser::Parser;

  std::optional<float> missing_value;  // For an empty cell in a dense slot of floats.

 protected:
  // Calls add_values(input, its index) for each input, and writes the instance.
  template <class AddValues>
  void write_instance(AddValues add_values) {
    instance_.clear();
    for (const Input& input : inputs_) {
      const size_t before = instance_.count(input.kind);
      add_values(input, &input - inputs_.data());
      const size_t count = instance_.count(input.kind) - before;
      if (!input.allows(count)) reject(&input, wrong_count(input) + " " + std::to_string(count));
      if (input.logkey) check_logkey(input, count);
      if (input.width == 0) instance_.lengths.push_back(count);
    }
    writer_->write(instance_.view());
  }

  // The byte after `value` cannot be part of a number, and kPadding bytes may be read from it on.
  [[gnu::always_inline]] void add_text(const Input& input, std::string_view value, bool hex) {
    const char* at = value.data();
    const EndsAt end{at + value.size()};
    Reading reading = Reading::kOk;
    if (input.kind == kFloat) {
      // Up to seven digits are exact in a float.
      if (is_digits(value, 7))
        return instance_.floats.push_back(int32_t(value_of_digits(at, value.size())));
      reading = read_float_in(end, at, *instance_.floats.extend(1));
    } else if (input.kind == kText || input.hashed) {
      add_string(input, value);
    } else {
      uint64_t& id = *instance_.ids.extend(1);
      if (hex ? read_eight_hex_digits(value, id) : read_short_id(value, id)) return;
      reading = hex ? read_hex(value, id) : read_id_in(end, at, id);
    }
    if (reading != Reading::kOk) reject_text(input, reading, value, hex);
  }

  void add_string(const Input& input, std::string_view value) {
    if (input.kind == kText) {
      append(instance_.text.extend(value.size()), value.data(), value.size());
    } else {
      instance_.ids.push_back(xxh64(value.data(), value.size(), 0));
    }
  }

  void add_missing(const Input& input) {
    if (input.width == 0 && input.unit == 0) return;
    if (input.kind == kFloat && missing_value) return instance_.floats.push_back(*missing_value);
    reject(&input,
           input.kind == kFloat
               ? "a value of this dense slot is missing (missing_value= stands in for one)"
               : "a value of this dense slot is missing (a slot without a shape may be empty)");
  }

  InstanceBuffer instance_;

 private:
  void check_logkey(const Input& input, size_t size) const {
    const auto* end = reinterpret_cast<const char*>(instance_.view().text.end());
    if (!is_logkey({end - size, size})) reject(&input, kWrongLogkey, {end - size, size});
  }

  [[noreturn, gnu::cold]] void reject_text(const Input& input, Reading reading,
                                           std::string_view value, bool hex) const {
    if (value.empty()) reject(&input, "a value is missing");
    const bool wants_hex = hex && input.kind == kId && reading == Reading::kMalformed;
    reject(&input, wants_hex ? "expected a hexadecimal id, found" : wrong_value(input, reading),
           value);
  }
};

}  // namespace fleetfeed
