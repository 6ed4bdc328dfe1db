// The base of the parsers of named fields, which find a value's text first and convert it later.
#pragma once

#include <optional>

#include "core/xxh64.h"
#include "parse/parser.h"

namespace fleetfeed {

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

  // `value` must be followed by kPadding readable bytes, of which the first is no part of a number.
  [[gnu::always_inline]] void add_text(const Input& input, std::string_view value, bool hex) {
    const char* at = value.data();
    const EndsAt end{at + value.size()};
    ParseStatus status = ParseStatus::kOk;
    if (input.kind == kFloat) {
      // Up to seven digits are exact in a float.
      if (is_digits(value, 7)) {
        return instance_.floats.push_back(int32_t(value_of_digits(at, value.size())));
      }
      status = read_float_in(end, at, *instance_.floats.extend(1));
    } else if (input.kind == kText || input.hashed) {
      add_string(input, value);
    } else {
      uint64_t& id = *instance_.ids.extend(1);
      if (hex ? read_eight_hex_digits(value, id) : read_short_id(value, id)) return;
      status = hex ? read_hex(value, id) : read_id_in(end, at, id);
    }
    if (status != ParseStatus::kOk) reject_text(input, status, value, hex);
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

  [[noreturn, gnu::cold]] void reject_text(const Input& input, ParseStatus status,
                                           std::string_view value, bool hex) const {
    if (value.empty()) reject(&input, "a value is missing");
    const bool wants_hex = hex && input.kind == kId && status == ParseStatus::kMalformed;
    reject(&input, wants_hex ? "expected a hexadecimal id, found" : wrong_value(input, status),
           value);
  }
};

}  // namespace fleetfeed
