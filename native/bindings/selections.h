// Python bindings of the kernels that select rows and group them.
#pragma once

#include "bindings/common.h"
#include "features/selection.h"
#include "features/weights.h"
#include "shuffle/grouper.h"
#include "shuffle/routing.h"

namespace fleetfeed {

template <class ValueOf>
Array<uint64_t> for_each_row(const Store& store, ValueOf value_of) {
  Array<uint64_t> values(store.rows.size());
  uint64_t* const out = values.mutable_data();
  without_gil([&] { std::transform(store.rows.begin(), store.rows.end(), out, value_of); });
  return values;
}

inline auto instance_numbers(const Store& store, const PieceStarts& piece_starts) {
  return for_each_row(store, [&](Row row) { return store.instance_number(row, piece_starts); });
}

inline auto seeded_key_hashes(const Store& store, uint32_t column, uint64_t seed) {
  return for_each_row(store, [&](Row row) {
    const uint64_t id = key_id(*store.schema, row, column);
    return xxh64(&id, sizeof id, seed);
  });
}

inline auto selection_positions(const Array<uint64_t>& numbers, uint64_t size, uint64_t seed,
                                uint64_t epoch) {
  Array<uint64_t> positions(numbers.size(), numbers.data());
  const Permutation permutation(size, seed, epoch, Purpose::kSelection);
  permutation.apply(positions.mutable_data(), positions.size());
  return positions;
}

inline void mark(Array<uint64_t> words, const Array<uint64_t>& numbers) {
  for (py::ssize_t i = 0; i < numbers.size(); ++i) {
    const uint64_t number = numbers.data()[i];
    words.mutable_at(number / NumberSet::kWordBits) |= uint64_t{1} << number % NumberSet::kWordBits;
  }
}

inline Store weighted_rows(const Store& store, std::shared_ptr<Schema> schema, uint32_t column,
                           const Array<float>& factors) {
  if (size_t(factors.size()) != store.rows.size())
    throw std::invalid_argument("a factor is missing");
  GilRelease released;
  return weighted(store, std::move(schema), column, factors.data());
}

inline auto make_grouper(std::shared_ptr<Store> store, PieceStarts piece_starts, uint32_t key) {
  GilRelease released;
  return std::make_shared<Grouper>(store, std::move(piece_starts), key);
}

inline void bind_selections(py::module_& module) {
  module.attr("SEARCH_ID_OF") = kSearchIdOf;
  SharedClass<NumberSet>(module, "NumberSet")
      .def(py::init([](const Array<uint64_t>& words) {
        return std::make_shared<NumberSet>(words.data(), words.size());
      }))
      .def("__len__", &NumberSet::size);
  module.def("mark", mark, py::arg().noconvert(), py::arg());
  module.def("instance_numbers", instance_numbers);
  module.def("seeded_key_hashes", seeded_key_hashes);
  module.def("selection_positions", selection_positions);
  module.def("select", select_rows, WithoutGil());
  module.def("have_a_row_in_common", have_a_row_in_common, WithoutGil());
  module.def("weighted", weighted_rows);
  py::register_local_exception<GroupTooLarge>(module, "GroupTooLarge");
  SharedClass<Grouper>(module, "Grouper")
      .def(py::init(&make_grouper))
      .def("first_numbers",
           [](const Grouper& grouper) {
             const std::vector<uint64_t> numbers =
                 without_gil([&] { return grouper.first_numbers(); });
             return Array<uint64_t>(numbers.size(), numbers.data());
           })
      .def("groups", &Grouper::groups, WithoutGil());
  module.def("members_of", members_of, WithoutGil());
}

}  // namespace fleetfeed
