// Python bindings of the kernels that compute new values from rows.
#pragma once

#include "bindings/common.h"
#include "features/tdm.h"

namespace fleetfeed {

inline void bind_features(py::module_& module) {
  using Levels = std::vector<std::pair<Array<uint64_t>, Array<uint64_t>>>;
  module.def(
      "tdm_sample",
      [](const Store& store, const PieceStarts& piece_identities, uint64_t branch,
         const Levels& levels, std::vector<uint32_t> negatives, uint32_t target, uint32_t label,
         std::vector<uint32_t> histories, uint64_t seed, bool label_is_guessed) {
        Tree tree{branch, {}};
        for (const auto& [codes, ids] : levels) {
          tree.levels.push_back(
              {{codes.data(), codes.data() + codes.size()}, {ids.data(), ids.data() + ids.size()}});
        }
        const TdmPlan plan{negatives, target, label, histories, seed, label_is_guessed};
        GilRelease released;
        return tdm_sample(store, tree, plan, piece_identities);
      });
}

}  // namespace fleetfeed
