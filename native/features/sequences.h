// The operations that change how many values a row has.
#pragma once

#include <algorithm>

#include "features/values.h"

namespace fleetfeed {

// Each row's result is the run of values that range_of(row) gives as a start and an end.
template <class RangeOf>
Values take_ranges(const Values& values, RangeOf range_of) {
  const Shape shape = Shape::ragged(values.shape.rows, [&](size_t row) {
    const auto [start, end] = range_of(row);
    return end - start;
  });
  return values.visit([&](const auto& items) {
    const std::decay_t<decltype(items)> results(shape.size());
    for (size_t row = 0; row < shape.rows; ++row) {
      const auto [start, end] = range_of(row);
      std::copy(items.begin() + start, items.begin() + end, results.begin() + shape.start(row));
    }
    return Values{shape, results};
  });
}

inline Values first_values(const Values& values, size_t most) {
  return take_ranges(values, [&, &shape = values.shape](size_t row) {
    return std::pair(shape.start(row), shape.start(row) + std::min(most, shape.length(row)));
  });
}

inline Values last_values(const Values& values, size_t most) {
  return take_ranges(values, [&, &shape = values.shape](size_t row) {
    const size_t end = shape.start(row + 1);
    return std::pair(end - std::min(most, shape.length(row)), end);
  });
}

// The common case of `pad`.
template <class T>
Items<T> one_for_each_row(const Items<T>& items, const Shape& shape, const T* blank) {
  const int64_t *const offsets = shape.offsets.begin(), rows = shape.rows;
  if (offsets[rows] == rows) {
    int64_t strays = 0;
    for (int64_t row = 0; row < rows; ++row) strays |= offsets[row] ^ row;
    if (!strays) return items;
  }
  const Items<T> results(rows);
  const T* const values = items.begin();
  T* __restrict const out = results.begin();
  // Which rows are empty is unpredictable, so this chooses without a branch.
#pragma GCC unroll 4
  for (int64_t row = 0; row < rows; ++row) {
    const T* const sources[] = {blank, values + offsets[row]};
    out[row] = *sources[offsets[row + 1] != offsets[row]];
  }
  return results;
}

// The values are ragged. A longer row keeps its first ones.
inline Values pad(const Values& values, size_t width, const Values& filler, bool on_left) {
  const Shape &old = values.shape, shape = Shape::dense(old.rows, width);
  return values.visit([&](const auto& items) {
    using Results = std::decay_t<decltype(items)>;
    const auto* const blank = std::get<Results>(filler.items).begin();
    if (width == 1) return Values{shape, one_for_each_row(items, old, blank)};
    const Results results(shape.size());
    std::fill(results.begin(), results.end(), *blank);
    for (size_t row = 0; row < shape.rows; ++row) {
      const size_t length = std::min(old.length(row), width);
      std::copy_n(items.begin() + old.start(row), length,
                  results.begin() + shape.start(row) + (on_left ? width - length : 0));
    }
    return Values{shape, results};
  });
}

inline Values lengths(const Shape& shape) {
  const Integers results(shape.rows);
  for (size_t row = 0; row < shape.rows; ++row) results[row] = shape.length(row);
  return {Shape::dense(shape.rows, 1), results};
}

}  // namespace fleetfeed
