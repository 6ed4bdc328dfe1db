// Merges the rows that have the same instance id.
#pragma once

#include "core/store.h"

namespace fleetfeed {

struct Merged {
  Store store;
  // The groups that were dropped, for each reason, and the rows that they had.
  uint64_t wrong_size_groups = 0, conflicting_groups = 0, dropped_rows = 0;
};

// A merged row has the number of its group's first row. A `group_size` of 0 accepts every group.
Merged merge(const Store& store, const PieceStarts& piece_starts, uint32_t id_column,
             uint64_t group_size);

}  // namespace fleetfeed
