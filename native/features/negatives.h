// Draws a vocabulary's indices for each row. docs/order.md is the specification.
#pragma once

#include <algorithm>
#include <vector>

#include "core/xxh64.h"
#include "features/values.h"

namespace fleetfeed {

// SplitMix64, whose first state decides all its numbers.
inline uint64_t next_random(uint64_t& state) {
  uint64_t x = state += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// The index i has the points from bounds[i - 1] up to bounds[i], and a draw picks a point. The
// points of excluded indices are skipped, so no draw is ever repeated.
class Sampler {
 public:
  // guide[point >> shift] is the index of a point that is at most this one.
  Sampler(Integers bounds, Integers guide, unsigned shift)
      : bounds_(bounds), guide_(guide), shift_(shift) {}

  Values draw(const Integers& keys, uint64_t salt, size_t width,
              const std::vector<const Values*>& excluded) {
    const Integers results(keys.size() * width);
    for (size_t row = 0; row < keys.size(); ++row) {
      const uint64_t points = skip(excluded, row);
      uint64_t state = xxh64(&keys[row], sizeof(int64_t), salt);
      for (size_t i = row * width; i < (row + 1) * width; ++i) {
        results[i] = past_gaps(__uint128_t{next_random(state)} * points >> 64);
      }
    }
    for (size_t first = 0; first < results.size(); first += kAtOnce) {
      to_indices(&results[first], std::min(kAtOnce, results.size() - first));
    }
    return {Shape::dense(keys.size(), width), results};
  }

 private:
  static constexpr size_t kAtOnce = 64;  // So that the cache misses of a large table overlap.

  // Notes the row's gaps, and returns how many points are left.
  uint64_t skip(const std::vector<const Values*>& excluded, size_t row) {
    gap_starts_.clear();
    for (const Values* each : excluded) {
      const int64_t* const own = each->integers().begin() + each->shape.start(row);
      // Padding may be any number.
      std::copy_if(own, own + each->shape.length(row), std::back_inserter(gap_starts_),
                   [&](size_t index) { return index && index < bounds_.size(); });
    }
    std::sort(gap_starts_.begin(), gap_starts_.end());
    gap_starts_.erase(std::unique(gap_starts_.begin(), gap_starts_.end()), gap_starts_.end());
    skipped_.assign(1, 0);
    for (int64_t& start : gap_starts_) {
      const int64_t index = start, first = bounds_[index - 1];
      start = first - skipped_.back();
      skipped_.push_back(skipped_.back() + bounds_[index] - first);
    }
    const uint64_t points = bounds_.end()[-1] - skipped_.back();
    if (!points) throw FeatureError("a row excludes all that negatives could draw: exclude less");
    return points;
  }

  // A binary search without branches, which could not be predicted.
  int64_t past_gaps(int64_t point) const {
    size_t gaps = 0;
    for (size_t left = skipped_.size(); left > 1; left -= left / 2) {
      gaps += (left / 2) & -size_t(gap_starts_[gaps + left / 2 - 1] <= point);
    }
    return point + skipped_[gaps];
  }

  void to_indices(int64_t* points, size_t count) const {
    int64_t indices[kAtOnce];
    for (size_t i = 0; i < count; ++i) {
      indices[i] = guide_[points[i] >> shift_];
      __builtin_prefetch(&bounds_[indices[i]]);
    }
    for (size_t i = 0; i < count; ++i) {
      int64_t index = indices[i] + (bounds_[indices[i]] <= points[i]);
      while (bounds_[index] <= points[i]) ++index;
      points[i] = index;
    }
  }

  const Integers bounds_, guide_;
  const unsigned shift_;
  // Of one row: where each gap would start without the earlier ones, and their sizes so far.
  std::vector<int64_t> gap_starts_, skipped_;
};

}  // namespace fleetfeed
