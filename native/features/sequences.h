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

// The last values of the rows before each one in its group.
inline Values history(const Values& values, size_t most, const Integers& group_offsets) {
  std::vector<size_t> group_starts(values.shape.rows);
  for (size_t row = 0, group = 0; row < values.shape.rows; ++row) {
    while (size_t(group_offsets[group + 1]) <= row) ++group;
    group_starts[row] = values.shape.start(group_offsets[group]);
  }
  return take_ranges(values, [&](size_t row) {
    const size_t end = values.shape.start(row);
    return std::pair(end - std::min(most, end - group_starts[row]), end);
  });
}

// The values are ragged. A longer row keeps its first ones.
inline Values pad(const Values& values, size_t width, const Values& filler, bool on_left) {
  const Shape &old = values.shape, shape = Shape::dense(old.rows, width);
  return values.visit([&](const auto& items) {
    using Results = std::decay_t<decltype(items)>;
    const Results results(shape.size());
    const auto* const blank = std::get<Results>(filler.items).begin();
    if (width == 1) {
      // Which rows are empty is unpredictable, so this common case chooses without a branch.
      for (size_t row = 0; row < shape.rows; ++row) {
        const decltype(blank) sources[] = {blank, items.begin() + old.offsets[row]};
        results[row] = *sources[old.offsets[row + 1] != old.offsets[row]];
      }
      return Values{shape, results};
    }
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
