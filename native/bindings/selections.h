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
  constexpr size_t kAtOnce = 256;
  Array<uint64_t> numbers(store.rows.size());
  uint64_t* const out = numbers.mutable_data();
  without_gil([&] {
    for (size_t first = 0; first < store.rows.size(); first += kAtOnce) {
      const size_t count = std::min(kAtOnce, store.rows.size() - first);
      store.instance_numbers(&store.rows[first], count, piece_starts, out + first);
    }
  });
  return numbers;
}

inline auto row_sizes(const Store& store) {
  return for_each_row(store, [](Row row) { return row.size(); });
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
  uint64_t* const bits = words.mutable_data();
  for (py::ssize_t i = 0; i < numbers.size(); ++i) {
    const uint64_t number = numbers.data()[i];
    if (NumberSet::words_for(number) > size_t(words.size())) throw std::out_of_range("no such bit");
    NumberSet::mark(bits, number);
  }
}

inline NumberSet make_number_set(Array<uint64_t> words, uint64_t bound) {
  if (NumberSet::words_for(bound) != size_t(words.size())) throw std::length_error("wrong size");
  return NumberSet(words.mutable_data(), bound);
}

template <class Result, Result (NumberSet::*method)(uint64_t) const>
Array<Result> for_each_number(const NumberSet& set, const Array<uint64_t>& numbers) {
  Array<Result> results(numbers.size());
  std::transform(numbers.data(), numbers.data() + numbers.size(), results.mutable_data(),
                 [&](uint64_t number) { return (set.*method)(number); });
  return results;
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
      .def(py::init(&make_number_set), py::arg().noconvert(), py::arg(), py::keep_alive<1, 2>())
      .def_static("words_for", &NumberSet::words_for)
      .def("has", for_each_number<bool, &NumberSet::has>)
      .def("numbers_at", for_each_number<uint64_t, &NumberSet::number_at>)
      .def("__len__", &NumberSet::size);
  module.def("mark", mark, py::arg().noconvert(), py::arg());
  module.def("instance_numbers", instance_numbers);
  module.def("seeded_key_hashes", seeded_key_hashes);
  module.def("selection_positions", selection_positions);
  module.def("row_sizes", row_sizes);
  module.def("first_key", [](const Store& store, uint32_t column) {
    return py::bytes(key_text(*store.schema, store.rows.at(0), column));
  });
  py::class_<Selected>(module, "Selected")
      .def(py::init<std::shared_ptr<Store>, PieceStarts, NumberSet, uint64_t>(),
           py::keep_alive<1, 4>())
      .def("copy_to", copy_selected, WithoutGil());
  SharedClass<Selection>(module, "Selection")
      .def(py::init([](std::shared_ptr<Schema> schema, std::vector<Selected> sources,
                       double least_share) {
             GilRelease released;
             return std::make_shared<Selection>(std::move(schema), std::move(sources), least_share);
           }),
           py::keep_alive<1, 3>())
      .def_property_readonly("memory", &Selection::memory)
      .def_property_readonly("new_memory", &Selection::new_memory)
      .def("make", &Selection::make, WithoutGil());
  module.def("weighted", weighted_rows);
  py::register_local_exception<GroupTooLarge>(module, "GroupTooLarge");
  SharedClass<Grouper>(module, "Grouper")
      .def(py::init(&make_grouper))
      .def("first_numbers",
           [](Grouper& grouper) {
             const std::vector<uint64_t> numbers =
                 without_gil([&] { return grouper.first_numbers(); });
             return Array<uint64_t>(numbers.size(), numbers.data());
           })
      .def("groups", &Grouper::groups, WithoutGil());
  module.def("members_of", members_of, WithoutGil());
}

}  // namespace fleetfeed
