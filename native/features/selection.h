// A store of some rows of other stores, numbered densely. No row is copied.
#pragma once

#include "core/number_set.h"
#include "core/store.h"

namespace fleetfeed {

// A store, its piece starts, and the numbers to keep among those of all trainers' rows.
using Selected = std::tuple<std::shared_ptr<Store>, PieceStarts, std::shared_ptr<NumberSet>>;

// The rows keep their order, and each source's numbers follow those of the one before.
Store select_rows(std::shared_ptr<Schema> schema, const std::vector<Selected>& sources);

// A row has one number, so sources that have a row in common cannot both be selected from.
bool have_a_row_in_common(const Store& earlier, const Store& later);

}  // namespace fleetfeed
