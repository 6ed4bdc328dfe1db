// Layer-wise sampling for tree-based deep models (TDM).
#pragma once

#include "core/store.h"

namespace fleetfeed {

struct Tree {
  struct Level {
    std::vector<uint64_t> codes, ids;  // By rising code.
  };

  uint64_t branch;
  std::vector<Level> levels;  // From the first that is sampled to the leaves.
};

struct TdmPlan {
  std::vector<uint32_t> negatives;  // By level.
  uint32_t target, label;           // Columns.
  std::vector<uint32_t> histories;  // Columns whose items become their ancestors.
  uint64_t seed;
  bool label_is_guessed;  // Then anything but 0 or 1 shows that it is some other slot.
};

// Returns the samples of each row that has a target, in the rows' order, and how many each piece of
// a file has. A row's random draws depend on its piece's identity and its record in that piece.
std::pair<Store, std::vector<uint64_t>> tdm_sample(const Store& store, const Tree& tree,
                                                   const TdmPlan& plan,
                                                   const PieceStarts& piece_identities);

}  // namespace fleetfeed
