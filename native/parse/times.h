// Dates and times as UTC seconds. One without a zone is taken as UTC, and fractions are dropped.
#pragma once

#include <time.h>

#include <optional>
#include <string>

#include "parse/digits.h"

namespace fleetfeed {

// Like timegm, which takes a lock that all threads share and accepts 30 February.
inline std::optional<int64_t> seconds_of(const tm& time) {
  constexpr int kDaysBefore[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
  const auto leap_days_until = [](int year) { return year / 4 - year / 100 + year / 400; };
  const int year = time.tm_year + 1900, month = time.tm_mon;
  const auto first_day_of = [&](int month) {
    const int leap_days = leap_days_until(year - (month < 2)) - leap_days_until(1969);
    return 365 * int64_t{year - 1970} + leap_days + kDaysBefore[month];
  };
  const int64_t day = first_day_of(month) + time.tm_mday - 1;
  if (year < 1 || day >= first_day_of(month + 1)) return {};
  return ((day * 24 + time.tm_hour) * 60 + time.tm_min) * 60 + time.tm_sec - time.tm_gmtoff;
}

inline const char* skip_digits(const char* text) {
  while (is_digit(*text)) ++text;
  return text;
}

// `format` is strptime's, with Python's %f for a fraction of a second.
inline std::optional<int64_t> read_time(const std::string& text, const std::string& format) {
  tm time{};
  time.tm_mday = 1;
  const size_t fraction = format.find("%f");
  const char* at = strptime(text.c_str(), format.substr(0, fraction).c_str(), &time);
  if (at && fraction != format.npos) at = strptime(skip_digits(at), &format[fraction + 2], &time);
  // strptime takes "24" for a whole year under %Y.
  const bool is_read = at == text.c_str() + text.size() && time.tm_year + 1900 >= 100;
  return is_read ? seconds_of(time) : std::nullopt;
}

// Such as "2024-01-31", "2024-01-31 10:00" or "2024-01-31T10:00:00.5+01:00".
inline std::optional<int64_t> read_iso_time(std::string_view given) {
  if (given.size() < 10 || given.size() > 40 || (given[4] != '-' && given[4] != '/')) return {};
  const std::string text(given);
  const char* at = text.c_str();
  tm time{};
  const auto take = [&](const char* format) {
    tm changed = time;
    const char* const end = strptime(at, format, &changed);
    if (!end) return false;
    time = changed;
    at = end;
    return true;
  };
  if (!take(text[4] == '-' ? "%Y-%m-%d" : "%Y/%m/%d")) return {};
  if (*at == 'T' || *at == ' ') {
    ++at;
    if (!take("%H:%M")) return {};
    if (take(":%S") && *at == '.') at = skip_digits(at + 1);
    if (*at && !take(" UTC") && !take("%z")) return {};
  }
  return at == text.c_str() + text.size() ? seconds_of(time) : std::nullopt;
}

}  // namespace fleetfeed
