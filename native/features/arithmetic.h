// The operations that take one value at a time. They follow numpy, so integers wrap around, and
// dividing one by zero gives 0.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "features/values.h"

namespace fleetfeed {

template <class Function>
Values map_values(const Values& values, Function function) {
  return values.visit([&](const auto& items) {
    const Items<decltype(function(items[0]))> results(items.size());
    std::transform(items.begin(), items.end(), results.begin(), function);
    return Values{values.shape, results};
  });
}

// Both have the same type and shape.
template <class Function>
Values map_pairs(const Values& left, const Values& right, Function function) {
  return left.visit([&](const auto& items) {
    const auto& others = std::get<std::decay_t<decltype(items)>>(right.items);
    if (others.size() != items.size()) throw std::logic_error("the operands differ in size");
    const Items<decltype(function(items[0], others[0]))> results(items.size());
    std::transform(items.begin(), items.end(), others.begin(), results.begin(), function);
    return Values{left.shape, results};
  });
}

// A constant for each row, or a row's one value for each of its places in `shape`.
inline Values tile(const Values& constant, const Shape& shape) {
  return constant.visit([&](const auto& items) {
    const std::decay_t<decltype(items)> results(shape.size());
    if (items.size() == 1) {
      std::fill(results.begin(), results.end(), items[0]);
    } else {
      for (auto* at = results.begin(); at != results.end();) {
        at = std::copy(items.begin(), items.end(), at);
      }
    }
    return Values{shape, results};
  });
}

inline Values repeat(const Values& one_per_row, const Shape& shape) {
  return one_per_row.visit([&](const auto& items) {
    const std::decay_t<decltype(items)> results(shape.size());
    for (size_t row = 0; row < shape.rows; ++row) {
      std::fill_n(results.begin() + shape.start(row), shape.length(row), items[row]);
    }
    return Values{shape, results};
  });
}

// Overflow is defined only for unsigned numbers.
inline uint64_t wrapping(int64_t value) { return value; }
inline double wrapping(double value) { return value; }

inline int64_t floor_modulo(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t rest = a % b;
  return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

inline double floor_modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

inline int64_t floor_divide(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return wrapping(a) * wrapping(b);
  return a / b - (a % b && (a < 0) != (b < 0));
}

inline double floor_divide(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  const double quotient = std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
  return quotient == 0 ? std::copysign(0.0, a / b) : quotient;
}

// The C library's log is three times as fast as its log1p. The quotient makes up for the digits
// that adding 1 loses.
inline double computed_log1p(double x) {
  const double sum = 1 + x;
  if (sum == 1 || x == INFINITY) return x;
  return std::log(sum) * (x / (sum - 1));
}

inline const auto kLog1pOfCounts = [] {
  std::array<double, 2048> logs;
  for (size_t count = 0; count < logs.size(); ++count) logs[count] = computed_log1p(count);
  return logs;
}();

// Most values that get a logarithm are small counts, and theirs is looked up.
inline double log_of_one_plus(double x) {
  if (!std::signbit(x) && x < kLog1pOfCounts.size() && x == int(x)) return kLog1pOfCounts[int(x)];
  return computed_log1p(x);
}

}  // namespace fleetfeed
