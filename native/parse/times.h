// Dates and times as UTC microseconds. One without a zone is taken as UTC.
#pragma once

#include <time.h>

#include <optional>
#include <string>

#include "parse/digits.h"

namespace fleetfeed {

constexpr int64_t kMicrosPerSecond = 1'000'000;

// Whether it lies in the years 1 to 9999, give or take the day by which a zone may move it.
inline bool is_in_calendar(__int128_t micros) {
  return micros >= -62'135'683'200 * kMicrosPerSecond &&
         micros < 253'402'387'200 * kMicrosPerSecond;
}

// Like timegm, which takes a lock that all threads share and accepts 30 February.
inline std::optional<int64_t> micros_of(const tm& time, int64_t fraction) {
  constexpr int kDaysBefore[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
  const auto leap_days_until = [](int year) { return year / 4 - year / 100 + year / 400; };
  const int year = time.tm_year + 1900, month = time.tm_mon;
  const auto first_day_of = [&](int month) {
    const int leap_days = leap_days_until(year - (month < 2)) - leap_days_until(1969);
    return 365 * int64_t{year - 1970} + leap_days + kDaysBefore[month];
  };
  if (year < 1 || month < 0 || month > 11) return {};
  const int64_t day = first_day_of(month) + time.tm_mday - 1;
  if (day >= first_day_of(month + 1)) return {};
  const int64_t seconds = ((day * 24 + time.tm_hour) * 60 + time.tm_min) * 60 + time.tm_sec;
  return (seconds - time.tm_gmtoff) * kMicrosPerSecond + fraction;
}

// The microseconds in the digits of a fraction of a second, which `at` moves past.
inline int64_t take_fraction(const char*& at) {
  int64_t micros = 0;
  for (int64_t weight = kMicrosPerSecond; is_digit(*at); ++at)
    micros += (*at - '0') * (weight /= 10);
  return micros;
}

// `format` is strptime's, with Python's %f for a fraction of a second.
inline std::optional<int64_t> read_time(std::string text, std::string format) {
  tm time{};
  int64_t fraction = 0;
  // One call must read all the rest, since %p changes the hour that %I has read.
  if (const size_t mark = format.find("%f"); mark != format.npos) {
    const char* const start = strptime(text.c_str(), format.substr(0, mark).c_str(), &time);
    if (!start) return {};
    const char* end = start;
    fraction = take_fraction(end);
    text.erase(start - text.c_str(), end - start);
    format.erase(mark, 2);
  }
  time = {};
  time.tm_mday = 1;
  const char* const end = strptime(text.c_str(), format.c_str(), &time);
  // strptime takes "24" for a whole year under %Y.
  const bool is_read = end == text.c_str() + text.size() && time.tm_year + 1900 >= 100;
  return is_read ? micros_of(time, fraction) : std::nullopt;
}

// Such as "2024-01-31", "2024-01-31 10:00" or "2024-01-31T10:00:00.5+01:00".
inline std::optional<int64_t> read_iso_time(std::string_view given) {
  if (given.size() < 10 || given.size() > 40 || (given[4] != '-' && given[4] != '/')) return {};
  const std::string text(given);
  const char* at = text.c_str();
  tm time{};
  int64_t fraction = 0;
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
    if (take(":%S") && *at == '.') fraction = take_fraction(++at);
    if (*at && !take(" UTC") && !take("%z")) return {};
  }
  return at == text.c_str() + text.size() ? micros_of(time, fraction) : std::nullopt;
}

}  // namespace fleetfeed
