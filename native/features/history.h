// The operations that look at the other rows of a group.
#pragma once

#include "features/sequences.h"

namespace fleetfeed {

// How a row stands to the one before it.
enum Moment : int64_t { kSameMoment, kLaterMoment, kNewGroup };

// Each row's value for `of_row(row, its group's first row, its group's end)`.
template <class OfRow>
Values by_group(const Integers& group_offsets, size_t first, size_t rows, OfRow of_row) {
  const Integers results(rows);
  const int64_t* end = std::upper_bound(group_offsets.begin(), group_offsets.end(), int64_t(first));
  for (size_t row = first; row < first + rows; ++row) {
    while (size_t(*end) <= row) ++end;
    results[row - first] = of_row(row, size_t(end[-1]), size_t(*end));
  }
  return {Shape::dense(rows, 1), results};
}

// What a history carries from one part of a batch to the next.
struct Past {
  std::variant<Integers, Reals> items;
  size_t seen = 0;  // The other items are of the latest moment, which does not see itself.
};

// The last values that each row's group had at earlier moments.
inline Values history(const Values& values, size_t most, const Integers& moments, Past& past) {
  const Shape& shape = values.shape;
  return values.visit([&](const auto& items) {
    using Results = std::decay_t<decltype(items)>;
    const auto* const carried = std::get_if<Results>(&past.items);
    const size_t before = carried ? carried->size() : 0;
    Results all = items;
    if (before) {
      all = Results(before + items.size());
      std::copy(items.begin(), items.end(), std::copy_n(carried->begin(), before, all.begin()));
    }
    const Integers starts(shape.rows), ends(shape.rows);
    size_t start = 0, end = past.seen;
    for (size_t row = 0; row < shape.rows; ++row) {
      if (moments[row] != kSameMoment) end = before + shape.start(row);
      start = moments[row] == kNewGroup ? end : end - std::min(most, end - start);
      starts[row] = start;
      ends[row] = end;
    }
    const size_t unseen = std::min(most, all.size() - end);
    const Results kept(end - start + unseen);
    std::copy(all.end() - unseen, all.end(),
              std::copy(all.begin() + start, all.begin() + end, kept.begin()));
    past = {kept, end - start};
    return take_ranges({shape, all}, [&](size_t row) { return std::pair(starts[row], ends[row]); });
  });
}

// The values whose condition is true. A row has one condition for all its values, or one for each.
inline Values values_where(const Values& values, const Values& conditions) {
  const Shape &old = values.shape, &given = conditions.shape;
  const auto for_each_kept = [&](size_t row, auto visit) {
    const size_t length = old.length(row), step = given.length(row) != 1;
    if (step && given.length(row) != length) {
      throw FeatureError("the where of a history has " + std::to_string(given.length(row)) +
                         " results in a row of " + std::to_string(length) +
                         " values; pad(1) gives every row one");
    }
    for (size_t i = 0; i < length; ++i) {
      if (conditions.integers()[given.start(row) + i * step]) visit(old.start(row) + i);
    }
  };
  const Shape shape = Shape::ragged(old.rows, [&](size_t row) {
    size_t count = 0;
    for_each_kept(row, [&](size_t) { ++count; });
    return count;
  });
  return values.visit([&](const auto& items) {
    const std::decay_t<decltype(items)> results(shape.size());
    auto* out = results.begin();
    for (size_t row = 0; row < old.rows; ++row) {
      for_each_kept(row, [&](size_t at) { *out++ = items[at]; });
    }
    return Values{shape, results};
  });
}

}  // namespace fleetfeed
