// Merges the rows that have the same instance id.
#pragma once

#include "core/store.h"

namespace fleetfeed {

// Returns the merged rows, how many groups were dropped for their size and how many for a conflict,
// and the rows in those groups. A merged row has the number of its group's first row. A
// `group_size` of 0 accepts groups of every size.
std::tuple<Store, uint64_t, uint64_t, uint64_t> merge(const Store& store,
                                                      const PieceStarts& piece_starts,
                                                      uint32_t id_column, uint64_t group_size);

}  // namespace fleetfeed
