// The operations that give their values back, unless those show an expression to be a mistake.
#pragma once

#include <cmath>
#include <string>

#include "features/values.h"
#include "parse/times.h"

namespace fleetfeed {

// Milliseconds, taken for seconds, would be a time some 50,000 years from now.
inline int64_t checked_seconds(int64_t count) {
  if (is_in_calendar(__int128_t{count} * kMicrosPerSecond)) return count;
  throw FeatureError("hour and weekday take seconds since 1970, and " + std::to_string(count) +
                     " of them are in no year from 1 to 9999: declare the slot with its unit, as "
                     "in ff.Slot(name, \"time\", unit=\"ms\")");
}

// Times that count from a start of their own, and so lie in 1970, may well equal such a number.
inline Values checked_unit(const Values& times, int64_t count) {
  constexpr int64_t kIn1973 = 100'000'000 * kMicrosPerSecond;
  for (const int64_t time : times.integers()) {
    if (time < kIn1973) continue;
    throw FeatureError("a time counts microseconds, and " + std::to_string(count) +
                       " looks like a time in another unit: pass a datetime, or name the unit as "
                       "in np.datetime64(count, \"s\")");
  }
  return times;
}

inline double checked_id(double id) {
  if (float(id) == id || id != std::floor(id)) return id;
  throw FeatureError(
      "a float in clip, fill_nan or pad makes floats of integers, and float32 would "
      "round " +
      std::to_string(int64_t(std::fmin(std::fmax(id, -0x1p63), 0x1p63 - 1024))) +
      ": pass an integer there, or for an amount end with * 1.0");
}

}  // namespace fleetfeed
