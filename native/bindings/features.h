// Python bindings of the kernels that compute new values from rows.
#pragma once

#include "bindings/common.h"
#include "features/tdm.h"

namespace fleetfeed {

using Levels = std::vector<std::pair<Array<uint64_t>, Array<uint64_t>>>;

inline auto make_tdm_sampler(std::shared_ptr<Schema> schema, const PieceStarts& piece_identities,
                             uint64_t branch, const Levels& levels, std::vector<uint32_t> negatives,
                             uint32_t target, uint32_t label, std::vector<uint32_t> histories,
                             uint64_t seed, bool label_is_guessed) {
  Tree tree{branch, {}};
  for (const auto& [codes, ids] : levels) {
    tree.levels.push_back(
        {{codes.data(), codes.data() + codes.size()}, {ids.data(), ids.data() + ids.size()}});
  }
  const TdmPlan plan{negatives, target, label, histories, seed, label_is_guessed};
  GilRelease released;
  return std::make_shared<TdmSampler>(schema, std::move(tree), plan, piece_identities);
}

inline void bind_features(py::module_& module) {
  SharedClass<TdmSampler>(module, "TdmSampler")
      .def(py::init(&make_tdm_sampler))
      .def("note", &TdmSampler::note, WithoutGil())
      .def("samples_of", &TdmSampler::samples_of, WithoutGil())
      .def_property_readonly("samples_by_piece", &TdmSampler::samples_by_piece);
}

}  // namespace fleetfeed
