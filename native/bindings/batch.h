// Python bindings of the kernels that make batches.
#pragma once

#include "batch/instant_records.h"
#include "batch/lookahead.h"
#include "batch/multislot_lines.h"
#include "bindings/common.h"

namespace fleetfeed {

// The array takes over the buffer's memory.
template <class T>
py::array_t<T> to_array(Buffer<T>& buffer) {
  using Items = typename Buffer<T>::Items;
  T* const first = buffer.items.get();
  py::capsule owner(new Items(std::move(buffer.items)),
                    [](void* items) { delete static_cast<Items*>(items); });
  return py::array_t<T>(buffer.size, first, owner);
}

inline py::tuple to_python(Columns columns) {
  const py::tuple values =
      py::make_tuple(to_array(columns.ids), to_array(columns.floats), to_array(columns.text));
  const std::vector<int64_t>& groups = columns.group_offsets;
  py::object group_offsets = py::none();
  if (!groups.empty()) group_offsets = Array<int64_t>(groups.size(), groups.data());
  return py::make_tuple(values, to_array(columns.offsets), columns.spans, columns.real_rows,
                        columns.rows, group_offsets);
}

using SlotToWrite = std::tuple<std::string, py::array, Array<int64_t>, std::vector<uint64_t>>;

// It keeps the GIL, so that no other thread changes the offsets once they are checked.
inline py::bytes instant_records(const std::vector<SlotToWrite>& given, size_t rows) {
  std::vector<InstantRecords::Slot> slots;
  for (const auto& [name, values, offsets, stated] : given) {
    if (!(values.flags() & py::array::c_style) || size_t(offsets.size()) != rows + 1) {
      throw std::invalid_argument("slot " + name + " does not fit the batch");
    }
    slots.push_back({name, static_cast<const uint8_t*>(values.data()), size_t(values.size()),
                     size_t(values.itemsize()), offsets.data(), stated});
  }
  const InstantRecords records(std::move(slots), rows);
  const py::bytes out(nullptr, records.size());
  records.write(reinterpret_cast<uint8_t*>(PyBytes_AS_STRING(out.ptr())));
  return out;
}

// It keeps the GIL for the same reason.
inline py::bytes multislot_lines(const std::vector<std::pair<py::array, Array<int64_t>>>& given,
                                 size_t rows) {
  std::vector<MultiSlotLines::Slot> slots;
  for (const auto& [values, offsets] : given) {
    const bool has_floats = py::isinstance<Array<float>>(values);
    if (!(has_floats || py::isinstance<Array<int64_t>>(values)) ||
        size_t(offsets.size()) != rows + 1) {
      throw std::invalid_argument("a slot does not fit the batch");
    }
    slots.push_back({values.data(), size_t(values.size()), has_floats, offsets.data()});
  }
  const MultiSlotLines lines(std::move(slots), rows);
  const std::unique_ptr<char[]> text(new char[lines.most_bytes()]);
  return py::bytes(text.get(), lines.write(text.get()) - text.get());
}

inline void bind_batches(py::module_& module) {
  static const py::handle no_room = py::exception<NoRoom>(module, "NoRoom").release();
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const NoRoom& failure) {
      py::set_error(no_room, py::int_(failure.needed));
    }
  });
  module.def("instant_records", instant_records);
  module.def("multislot_lines", multislot_lines);
  py::class_<Draws>(module, "Draws")
      .def(py::init<uint64_t, uint64_t, std::optional<PieceStarts>>());
  SharedClass<BatchMaker>(module, "BatchMaker")
      .def(py::init<std::shared_ptr<Schema>, size_t, std::shared_ptr<Program>,
                    std::optional<Draws>>(),
           py::arg(), py::arg(), py::arg(), py::arg("draws") = py::none())
      .def(
          "make",
          [](const BatchMaker& maker, const std::vector<RowRange>& ranges, size_t room) {
            return to_python(without_gil([&] { return maker.make(ranges, room); }));
          },
          py::arg(), py::arg("room") = SIZE_MAX);
  SharedClass<Lookahead>(module, "Lookahead")
      .def(py::init<BatchMaker, size_t>())
      .def("order", &Lookahead::order)
      .def_property_readonly("is_ready", &Lookahead::is_ready)
      .def("take", [](Lookahead& lookahead) {
        // Another thread might take the GIL, and a batch that is ready would wait for that.
        if (lookahead.is_ready()) return to_python(lookahead.take());
        return to_python(without_gil([&] { return lookahead.take(); }));
      });
}

}  // namespace fleetfeed
