// What the parsers of all formats share.
#pragma once

#include <string>
#include <string_view>

#include "writer.h"

namespace fleetfeed {

// A field of a record in a file. Those that are used become the schema's columns, in order.
struct Input {
  Kind kind;
  uint32_t width;  // As Column's.
  uint32_t unit;
  bool used;
  uint32_t sizes;  // In a binary record, the dimensions that come before the values.
  bool logkey;
};

struct BadLine {
  uint64_t line;  // Counted from 0 within the text given.
  int input;      // -1 if no field is to blame.
  std::string problem, token, text;
};

inline std::string excerpt(const char* from, const char* to) {
  constexpr size_t kLongest = 200;
  if (size_t(to - from) <= kLongest) return std::string(from, to);
  return std::string(from, kLongest) + "...";
}

inline std::string wrong_count(const Input& input) {
  return "the slot is dense with width " + std::to_string(input.width ? input.width : input.unit) +
         (input.width ? ", but its count is" : ", but its count is no multiple of that:");
}

}  // namespace fleetfeed
