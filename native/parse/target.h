// What a slot and the settings say about reading cells. docs/formats.md has the rules.
#pragma once

#include <optional>
#include <variant>

#include "parse/parser.h"

namespace fleetfeed {

// A slot's default as Python gave it: one cell, or the items of a list.
struct Default {
  std::vector<std::variant<int64_t, uint64_t, double, std::string>> values;
  bool is_list;
};

// An input, and how its cells are read.
struct Target : Input {
  enum Type {
    kInteger,
    kReal,
    kTime,
    // The three that follow are hashed=True, "value" and "text".
    kHashed,
    kHashedValue,
    kHashedText,
    kString,
    kLineField,  // Such as the instance id.
  };

  Type type;
  uint32_t column_count;    // How many columns feed it.
  std::string time_format;  // Besides ISO 8601.
  bool holds_only_times;    // Then even digits are read with that format.
  // The power of ten that makes microseconds of its numbers, if it has a unit.
  std::optional<int> time_exponent;
  std::string separator;
  bool skips_missing;
  std::optional<Default> default_cell;

  // The parser works out the rest.
  size_t index = 0, first_column = 0;
  // Whether no setting could give another meaning to a number, or also to the text of a cell.
  bool takes_any_number = false, is_plain = false;
  bool has_own_separator = false;
  bool minds_gaps = false;  // Another list may have to line up with this one.
  std::string default_bytes = {};
  size_t default_count = 0;

  bool is_hashed() const { return type >= kHashed && type <= kHashedText; }
  bool takes_text() const { return type >= kHashed; }
  bool keeps_blanks() const { return type >= kHashedText; }
  bool is_ragged() const { return width == 0 && unit == 0; }
  bool has_lists() const { return used && type != kLineField && width != column_count; }
};

// The settings of these names.
struct CellRules {
  std::optional<std::vector<std::string>> null_values;
  std::string list_separator;
  bool decimal_comma;
};

// What a format knows about a piece of text.
enum class Form {
  kBare,    // Nothing, as in CSV.
  kHex,     // An id in it is hexadecimal.
  kString,  // It was saved as a string.
  kNumber,  // It was saved as a number.
};

}  // namespace fleetfeed
