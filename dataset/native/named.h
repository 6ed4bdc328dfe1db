// What the formats with named fields share: values of known extent, gathered input by input.
#pragma once

#include <array>
#include <optional>

#include "parser.h"
#include "xxh64.h"

namespace fleetfeed {

inline Reading read_hex(std::string_view text, uint64_t& id) {
  static constexpr auto kDigits = [] {
    std::array<uint8_t, 256> digits{};
    for (uint8_t& digit : digits) digit = 16;
    for (int i = 0; i < 10; ++i) digits['0' + i] = i;
    for (int i = 0; i < 6; ++i) digits['a' + i] = digits['A' + i] = 10 + i;
    return digits;
  }();
  uint64_t value = 0;
  unsigned all = 0;
  const auto take = [&](size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const unsigned digit = kDigits[uint8_t(text[i])];
      value = value << 4 | digit, all |= digit;
    }
  };
  text.size() == 8 ? take(8) : take(text.size());  // The usual size is unrolled.
  id = value;
  if (all > 15 || text.empty()) return Reading::kMalformed;
  return text.size() > 16 ? Reading::kOutOfRange : Reading::kOk;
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
      reading = read_float_in(end, at, instance_.floats.emplace_back());
    } else if (input.kind == kText || input.hashed) {
      add_string(input, value);
    } else {
      uint64_t& id = instance_.ids.emplace_back();
      reading = hex ? read_hex(value, id) : read_id_in(end, at, id);
    }
    if (reading != Reading::kOk) reject_text(input, reading, value, hex);
  }

  void add_string(const Input& input, std::string_view value) {
    if (input.kind == kText) {
      instance_.text.insert(instance_.text.end(), value.begin(), value.end());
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
    const auto* end = reinterpret_cast<const char*>(instance_.text.data()) + instance_.text.size();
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
