// Decimal numbers that stand for integers: exact ones, and floats as programs print them.
#pragma once

#include <optional>

#include "parse/floats.h"
#include "parse/text.h"

namespace fleetfeed {

inline __int128_t floor_divided(__int128_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0);
}

struct Scaled {
  __int128_t floor;  // A huge one is cut to about 10^30.
  bool is_exact;
};

// The number times 10^shift, without the rounding of a float.
inline std::optional<Scaled> read_decimal(std::string_view text, int shift) {
  constexpr __int128_t kHuge = __int128_t{1} << 100;
  const auto take_sign = [&text] {
    const bool is_negative = starts_with(text, "-");
    if (is_negative || starts_with(text, "+")) text.remove_prefix(1);
    return is_negative;
  };
  const bool is_negative = take_sign();
  const std::string_view whole = take_digits(text);
  const std::string_view fraction = take_prefix(text, ".") ? take_digits(text) : "";
  int64_t kept = whole.size() + shift;  // How many digits lie before the shifted point.
  if (take_prefix(text, "e") || take_prefix(text, "E")) {
    const bool is_downwards = take_sign();
    const std::string_view power = take_digits(text);
    if (power.empty() || power.size() > 4) return {};
    kept += std::stoi(std::string(power)) * (is_downwards ? -1 : 1);
  }
  if (!text.empty() || (whole.empty() && fraction.empty())) return {};
  Scaled scaled{0, true};
  for (const std::string_view digits : {whole, fraction}) {
    for (const char digit : digits) {
      if (kept-- > 0) {
        scaled.floor = std::min(kHuge, scaled.floor * 10 + (digit - '0'));
      } else {
        scaled.is_exact &= digit == '0';
      }
    }
  }
  for (; kept > 0 && scaled.floor && scaled.floor < kHuge; --kept) scaled.floor *= 10;
  if (is_negative) scaled.floor = -scaled.floor - !scaled.is_exact;
  return scaled;
}

// pandas saves ids with gaps as 7.0, and R and Spark write large numbers with an exponent.
inline std::optional<__int128_t> read_whole_float(std::string_view text) {
  if (text.find_first_of(".eE") == text.npos) return {};
  const std::optional<Scaled> number = read_decimal(text, 0);
  return number && number->is_exact ? std::optional(number->floor) : std::nullopt;
}

// Such as the 12.000 of a German spreadsheet.
inline bool may_group_thousands(std::string_view number) {
  take_prefix(number, "-");
  const size_t point = number.find('.');
  return point <= 3 && number[0] != '0' && number.size() == point + 4 &&
         number.find_first_of("eE") == number.npos;
}

// Whether a float cannot have held this integer, or digits before the point may have been left out,
// as numpy and spreadsheets do. R and Spark leave out only zeros, in round numbers such as 1e+05.
inline bool may_be_rounded(std::string_view number, __int128_t value) {
  const double size = std::abs(double(value));
  const size_t mark = number.find_first_of("eE");
  if (size >= 0x1p53 || mark == number.npos) return size >= 0x1p53;
  const int digits = std::count_if(number.begin(), number.begin() + mark, is_digit);
  if (size < std::pow(10, digits)) return false;
  const bool is_as_written = number[mark] == 'E' || number[mark + 1] == '+';
  return !is_as_written || digits > 5 || size >= 1e11;
}

inline std::optional<double> read_double(std::string_view text) {
  const std::string copy(text);
  char* end;
  const double value = strtod_l(copy.c_str(), &end, c_locale());
  return !text.empty() && end == copy.c_str() + copy.size() ? std::optional(value) : std::nullopt;
}

inline std::string text_of(double value) {
  char text[32];
  return {text, size_t(std::snprintf(text, sizeof text, "%.15g", value))};
}

}  // namespace fleetfeed
