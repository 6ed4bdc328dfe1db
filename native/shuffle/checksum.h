// Tells one body of data from another, when a saved state is resumed.
#pragma once

#include <functional>

#include "core/store.h"

namespace fleetfeed {

// Gets some rows that were just summed, and so are in the cache.
using VisitRows = std::function<void(const Row* first, const Row* end)>;

// Saved states hold the result, so it never changes. It depends on instance numbers and values, and
// not on how rows are packed or which rank has them. The ranks' results add up, modulo 2^64.
uint64_t checksum(const Store& store, const PieceStarts& piece_starts, const VisitRows& visit = {});

// The same with each row's place, counted from `first_place`, for its number. So order matters.
uint64_t checksum_in_order(const Store& store, uint64_t first_place);

}  // namespace fleetfeed
