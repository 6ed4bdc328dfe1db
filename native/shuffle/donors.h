// For each row, the row that gives it values in a slots_shuffle. These donors are a uniform sample
// of `pool` rows, and each is used equally often.
#pragma once

#include "core/writer.h"
#include "shuffle/reorder.h"

namespace fleetfeed {

class Donors {
 public:
  Donors(std::shared_ptr<const Schema> schema, uint64_t count, uint64_t seed, uint64_t pool)
      : sampling_(count, seed, 0, Purpose::kSlotsShuffle),
        assignment_(count, seed, 1, Purpose::kSlotsShuffle),
        pool_(pool),
        copies_(schema),
        sample_{schema, {}, PageVector<Row>(std::min(count, pool))} {
    if (pool == 0) throw std::invalid_argument("the pool is empty");
  }

  // Takes the next of the rows. Donors are copied unless these are all, so that the rest can go.
  void consider(const Store& store) {
    const bool is_whole = store.rows.size() == sampling_.size();
    const auto visit = [&](size_t i, uint64_t position) {
      if (position >= pool_) return;
      sample_.rows[position] = is_whole ? store.rows[i] : copies_.copy(store.rows[i], 0);
    };
    for_each_position(store, sampling_, std::nullopt, visit, considered_);
    considered_ += store.rows.size();
    sample_.storage.segments = (is_whole ? store : copies_.written()).storage.segments;
  }

  // The donors of a range of the rows.
  Store of(uint64_t first, uint64_t last) const {
    if (considered_ != sampling_.size() || first > last) throw std::out_of_range("no such rows");
    Store donors{sample_.schema, sample_.storage, PageVector<Row>(last - first)};
    const auto visit = [&](size_t i, uint64_t position) {
      donors.rows[i] = sample_.rows[position % pool_];
    };
    for_each_position(donors, assignment_, std::nullopt, visit, first);
    return donors;
  }

 private:
  const Permutation sampling_, assignment_;
  const uint64_t pool_;
  uint64_t considered_ = 0;
  RowWriter copies_;
  Store sample_;
};

}  // namespace fleetfeed
