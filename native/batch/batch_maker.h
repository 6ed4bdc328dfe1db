// All that happens to rows on their way into a batch.
#pragma once

#include "batch/draws.h"
#include "batch/transpose.h"
#include "features/program.h"

namespace fleetfeed {

struct BatchMaker {
  std::shared_ptr<const Schema> schema;
  size_t least_rows;
  std::shared_ptr<const Program> features;    // Null if there are none.
  std::optional<Draws> draws = std::nullopt;  // For features that draw negatives.

  // Throws NoRoom rather than take more than `most_bytes`.
  Columns make(const std::vector<RowRange>& ranges, size_t most_bytes) const {
    Room room(most_bytes);
    Columns stored = transpose(*schema, ranges, least_rows);
    if (!features) return stored;
    BatchView batch = view_of(features->input(), stored);
    if (draws) batch.keys = draws->keys(*schema, ranges, batch);
    return features->run(batch, room);
  }
};

}  // namespace fleetfeed
