// What a request's parser is given: values, and how the files' cells were read.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace fleetfeed {

// One value of a request. Its text is someone else's.
struct Value {
  enum Type : uint8_t {
    kMissing,
    kGap,  // A NaN of pandas, which may stand for a missing value.
    kBool,
    kSigned,
    kUnsigned,
    kFloat32,
    kFloat64,
    kTime,
    kString,
    kBinary,
    kDecimal,
  };

  Type type;
  int64_t integer = 0;  // Microseconds, for a time.
  double real = 0;
  std::string_view text = {};
};

// What the files were like. dataset/schema/reading.py describes each.
enum class Source { kPlain, kCsv, kTokens, kJson, kTable, kTfRecord };

struct Reading {
  Source source;
  std::vector<bool> in_hex;  // By column.
  bool is_spaced, minds_gaps, drops_zeros;
  bool takes_text;              // As a whole cell.
  std::optional<bool> has_nan;  // Among the rows of training, if that is known.
};

}  // namespace fleetfeed
