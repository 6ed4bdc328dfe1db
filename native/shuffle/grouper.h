// Packs the rows that have one key into one row, which from then on moves as an instance does.
#pragma once

#include "core/number_set.h"
#include "core/sort.h"

namespace fleetfeed {

struct GroupTooLarge : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Grouper {
 public:
  // The store must have all rows of each of its keys.
  Grouper(std::shared_ptr<const Store> store, PieceStarts piece_starts, uint32_t key);

  // The least instance number in each group.
  std::vector<uint64_t> first_numbers();

  // Each group's number is the place of its first number among all trainers'. Its rows are in the
  // order of that column's value, if there is one, and then of their numbers. It can be called
  // once.
  Store groups(std::shared_ptr<Schema> schema, const NumberSet& all_first_numbers,
               std::optional<uint32_t> order);

 private:
  template <class Visit>
  void for_each_group(Visit visit);

  const std::shared_ptr<const Store> store_;
  const PieceStarts piece_starts_;
  const uint32_t key_;
  PageVector<KeyedRow> by_key_;
};

// The rows of the groups, one group after another. None is copied.
Store members_of(const Store& groups);

}  // namespace fleetfeed
