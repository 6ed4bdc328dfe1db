// Python bindings of the kernels that count ids.
#pragma once

#include "bindings/spill.h"
#include "features/id_counter.h"
#include "features/ranking.h"

namespace fleetfeed {

// For a kernel that runs without the GIL. It only borrows the function, which may be None.
template <class... Arguments>
std::function<void(Arguments...)> callback(py::handle function) {
  if (function.is_none()) return nullptr;
  return [=](Arguments... arguments) { GilRelease::with_gil([&] { function(arguments...); }); };
}

inline MakeRoomIn room_maker(py::handle function) {
  return callback<const std::shared_ptr<IdTable>&>(function);
}

inline auto make_id_table(size_t expected_ids, bool is_wide, py::handle watch) {
  GilRelease released;
  return std::make_shared<IdTable>(expected_ids, is_wide, callback<size_t, size_t>(watch));
}

// Without amounts, each id counts once.
inline void add_ids(const std::shared_ptr<IdTable>& table, const Array<int64_t>& ids,
                    const std::optional<Array<int64_t>>& amounts, py::handle make_room) {
  if (amounts && amounts->size() != ids.size()) throw std::invalid_argument("an amount is missing");
  const int64_t* const given = amounts ? amounts->data() : nullptr;
  GilRelease released;
  table->add(ids.data(), ids.size(), given, room_in(table, room_maker(make_room)));
}

inline auto look_up_ids(const IdTable& table, const Array<int64_t>& ids) {
  Array<int64_t> numbers(ids.size());
  table.look_up(ids.data(), ids.size(), numbers.mutable_data());
  return numbers;
}

// The ids whose number is `least` or more, and those numbers.
inline auto entries_of(const IdTable& table, uint64_t least, uint64_t section = 0,
                       uint64_t sections = 1) {
  if (section >= sections) throw std::out_of_range("no such section");
  std::vector<int64_t> ids, numbers;
  const auto gather = [&](const int64_t* some_ids, const int64_t* their_numbers, size_t size) {
    ids.insert(ids.end(), some_ids, some_ids + size);
    numbers.insert(numbers.end(), their_numbers, their_numbers + size);
  };
  without_gil([&] { table.for_each_part(least, gather, {section, sections}); });
  return std::pair(Array<int64_t>(ids.size(), ids.data()),
                   Array<int64_t>(ids.size(), numbers.data()));
}

inline void rank_ids(Ranking& ranking, const Array<int64_t>& ids, const Array<int64_t>& counts) {
  if (counts.size() != ids.size()) throw std::invalid_argument("a count is missing");
  GilRelease released;
  ranking.add(ids.data(), counts.data(), ids.size());
}

inline auto pop_ranked(Ranking& ranking, size_t count) {
  count = std::min(count, ranking.size());
  Array<int64_t> ids(count), counts(count);
  ranking.pop(count, ids.mutable_data(), counts.mutable_data());
  return std::pair(ids, counts);
}

inline void bind_counts(py::module_& module) {
  using namespace py::literals;
  SharedClass<IdTable>(module, "IdTable")
      .def(py::init(&make_id_table), "expected_ids"_a, "is_wide"_a = false, "watch"_a = py::none())
      .def_static("memory_for", &IdTable::memory_for)
      .def("__len__", &IdTable::size)
      .def_property_readonly("memory", &IdTable::memory)
      .def_property_readonly("is_wide", &IdTable::is_wide)
      .def("add", add_ids, "ids"_a, "amounts"_a, "make_room"_a = py::none())
      .def("grow", &IdTable::grow, WithoutGil())
      .def("clear", &IdTable::clear, WithoutGil())
      .def("look_up", look_up_ids)
      .def("entries", entries_of, "least_number"_a, "section"_a = 0, "sections"_a = 1);
  SharedClass<IdCounter>(module, "IdCounter")
      .def(py::init<std::shared_ptr<Schema>, const IdCounter::Tables&>())
      .def("__len__", &IdCounter::size, WithoutGil())
      .def("add", [](IdCounter& counter, const std::shared_ptr<Store>& rows, size_t first,
                     size_t last, py::handle make_room) {
        without_gil([&] { counter.add(rows, first, last, room_maker(make_room)); });
      });
  py::class_<Ranking>(module, "Ranking")
      .def(py::init<size_t>())
      .def("__len__", &Ranking::size)
      .def("memory_for", &Ranking::memory_for)
      .def("add", rank_ids)
      .def("admits", &Ranking::admits)
      .def("sort", &Ranking::sort, WithoutGil())
      .def("pop", pop_ranked);
  module.def("counts_as_rows", counts_as_rows, WithoutGil());
  module.def("add_counts", [](const Store& rows, const IdTables& tables, py::handle make_room) {
    without_gil([&] { add_counts(rows, tables, room_maker(make_room)); });
  });
  module.def("spill_counts", spill_counts, WithoutGil());
  module.def("add_spilled_counts", [](const SpillFile& file, const Array<uint64_t>& lines,
                                      const std::shared_ptr<IdTable>& table, py::handle make_room) {
    const Span<Block> blocks = blocks_in(lines);
    without_gil([&] { add_spilled_counts(file, blocks, table, room_maker(make_room)); });
  });
}

}  // namespace fleetfeed
