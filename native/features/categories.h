// The operations that turn values into indices, and indices into the rows of a table.
#pragma once

#include <algorithm>
#include <string>

#include "core/xxh64.h"
#include "features/values.h"

namespace fleetfeed {

inline Values look_up(const Values& ids, const IdTable& table) {
  const Integers indices(ids.shape.size());
  table.look_up(ids.integers().begin(), indices.size(), indices.begin());
  return {ids.shape, indices};
}

// How many edges each value has reached. The edges have one row, or one for each column.
inline Values bucketize(const Values& values, const Values& edges) {
  return values.visit([&](const auto& items) {
    const auto* const all_edges = std::get<std::decay_t<decltype(items)>>(edges.items).begin();
    const Integers buckets(items.size());
    for (size_t i = 0, column = 0; i < items.size(); ++i) {
      const auto* const own = all_edges + edges.shape.start(column);
      buckets[i] = std::upper_bound(own, own + edges.shape.width, items[i]) - own;
      if (++column == edges.shape.rows) column = 0;
    }
    return Values{values.shape, buckets};
  });
}

// Each index is replaced by that row of the table, counted from 1. The index 0 stands for a row of
// zeros, or for an empty one if the table is ragged.
inline Values gather(const Values& values, const Values& table) {
  const Integers& indices = values.integers();
  const Shape& old = values.shape;
  const Shape joined = Shape::ragged(indices.size(), [&](size_t i) {
    if (size_t(indices[i]) > table.shape.rows) throw std::logic_error("the table lacks a row");
    return indices[i] ? table.shape.length(indices[i] - 1) : table.shape.width;
  });
  const auto length_of = [&](size_t row) {
    return joined.start(old.start(row + 1)) - joined.start(old.start(row));
  };
  const size_t width = old.width * table.shape.width;
  const Shape shape = width ? Shape::dense(old.rows, width) : Shape::ragged(old.rows, length_of);
  return table.visit([&](const auto& items) {
    const std::decay_t<decltype(items)> results(shape.size());
    for (size_t i = 0; i < indices.size(); ++i) {
      auto* const out = results.begin() + joined.start(i);
      if (indices[i]) {
        std::copy_n(items.begin() + table.shape.start(indices[i] - 1), joined.length(i), out);
      } else {
        std::fill_n(out, joined.length(i), 0);
      }
    }
    return Values{shape, results};
  });
}

constexpr size_t kMostCombinations = size_t{1} << 26;

// Hashes each combination of one id from every part. The last part changes fastest.
inline Values cross(const std::vector<const Values*>& parts, uint64_t buckets) {
  const auto combinations_of = [&](size_t row) {
    size_t count = 1;
    for (const Values* part : parts) {
      count = std::min(count * part->shape.length(row), kMostCombinations + 1);
    }
    if (count <= kMostCombinations) return count;
    throw FeatureError("a cross gives one row more than 2^26 combinations; shorten its slots");
  };
  size_t width = 1;
  for (const Values* part : parts) width *= part->shape.width;
  const size_t rows = parts[0]->shape.rows;
  const Shape shape = width ? Shape::dense(rows, width) : Shape::ragged(rows, combinations_of);
  const Integers results(shape.size());
  std::vector<int64_t> words(parts.size());
  for (size_t row = 0; row < rows; ++row) {
    for (size_t combination = 0; combination < shape.length(row); ++combination) {
      for (size_t part = parts.size(), rest = combination; part--;) {
        const Shape& own = parts[part]->shape;
        words[part] = parts[part]->integers()[own.start(row) + (rest ? rest % own.length(row) : 0)];
        if (rest) rest /= own.length(row);
      }
      const uint64_t hash = xxh64(words.data(), words.size() * sizeof(int64_t), 0);
      results[shape.start(row) + combination] = hash % buckets;
    }
  }
  return {shape, results};
}

}  // namespace fleetfeed
