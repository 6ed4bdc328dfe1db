// Python bindings of the shuffle order, the exchange of rows between ranks, and merging.
#pragma once

#include "bindings/common.h"
#include "shuffle/checksum.h"
#include "shuffle/donors.h"
#include "shuffle/inbox.h"
#include "shuffle/merge.h"
#include "shuffle/messages.h"
#include "shuffle/same_host.h"

namespace fleetfeed {

using Tallies = std::vector<std::pair<uint64_t, uint64_t>>;  // Rows and bytes, by rank.

inline Permutation make_permutation(uint64_t size, uint64_t seed, uint64_t epoch, bool local) {
  return {size, seed, epoch, local ? Purpose::kLocalShuffle : Purpose::kGlobalShuffle};
}

inline std::vector<uint64_t> positions(const Permutation& permutation,
                                       std::vector<uint64_t> numbers) {
  permutation.apply(numbers.data(), numbers.size());
  return numbers;
}

inline auto make_outbox(std::shared_ptr<Store> store, const PieceStarts& piece_starts,
                        const Permutation& permutation, uint32_t world_size, KeyColumn key,
                        unsigned window_bits, bool sums_checksum) {
  GilRelease released;
  const Router router{permutation, world_size, key};
  return std::make_shared<Outbox>(store, piece_starts, router, window_bits, sums_checksum);
}

inline Tallies tallies_of(const Outbox& outbox) {
  Tallies tallies;
  for (auto [rows, bytes] : outbox.tallies()) tallies.emplace_back(rows, bytes);
  return tallies;
}

// The next rows as a field of a protobuf message, between `before` and `after`, and then their
// checksum. Building the whole message here saves a copy of the rows.
inline py::bytes pack(Packer& packer, size_t max_rows, size_t max_bytes, const std::string& before,
                      const std::string& after) {
  // The rows' size is known only afterwards, so its varint is always as long as the longest.
  constexpr size_t kSizeBytes = 5;
  const size_t frame = before.size() + kSizeBytes + after.size() + sizeof(uint64_t);
  max_bytes = std::min<uint64_t>({max_bytes, packer.bytes_left(), kMaxRowSize});
  py::bytes room(nullptr, frame + max_bytes);
  auto* const start = reinterpret_cast<uint8_t*>(PyBytes_AS_STRING(room.ptr()));
  const size_t size = without_gil([&] {
    uint8_t* const varint = append(start, before.data(), before.size());
    uint8_t* const rows = varint + kSizeBytes;
    const uint64_t offset = packer.offset(), size = packer.pack(rows, max_rows, max_bytes);
    for (size_t i = 0; i < kSizeBytes; ++i) varint[i] = size >> 7 * i | 0x80;
    varint[kSizeBytes - 1] &= 0x7f;
    store(append(rows + size, after.data(), after.size()), xxh64(rows, size, offset));
    return size;
  });
  PyObject* message = room.release().ptr();
  if (_PyBytes_Resize(&message, frame + size) != 0) throw py::error_already_set();
  return py::reinterpret_steal<py::bytes>(message);
}

inline std::vector<Tally> to_native(const Tallies& tallies) {
  std::vector<Tally> converted;
  for (auto [rows, bytes] : tallies) converted.push_back({rows, bytes});
  return converted;
}

inline auto make_inbox(std::shared_ptr<Schema> schema, const Permutation& permutation,
                       uint32_t rank, const Tallies& tallies, KeyColumn key,
                       const std::vector<uint32_t>& neighbours, bool is_whole) {
  GilRelease released;
  return std::make_shared<Inbox>(schema, permutation, rank, to_native(tallies), key, neighbours,
                                 is_whole);
}

inline auto make_window_inbox(std::shared_ptr<Schema> schema, const Permutation& permutation,
                              uint32_t rank, uint32_t world_size, uint64_t first, uint64_t end,
                              size_t likely_bytes) {
  return std::make_shared<Inbox>(schema, permutation, rank, world_size, Window{first, end},
                                 likely_bytes);
}

inline auto make_shared_inbox(const Store& old, const Permutation& permutation, uint32_t rank,
                              const Tallies& tallies, KeyColumn key) {
  GilRelease released;
  return std::make_shared<SharedInbox>(old, permutation, rank, to_native(tallies), key);
}

inline void accept_chunk(Inbox& inbox, uint32_t sender, uint64_t offset, const py::buffer& chunk) {
  const py::buffer_info view = chunk.request();
  const std::string_view bytes = bytes_of(view);
  GilRelease released;
  inbox.accept(sender, offset, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

inline void bind_shuffle(py::module_& module) {
  module.def("messages_as_rows", messages_as_rows);
  SharedClass<Permutation>(module, "Permutation")
      .def(py::init(&make_permutation), py::arg("size"), py::arg("seed"), py::arg("epoch"),
           py::arg("local") = false)
      .def_static("in_runs", &Permutation::in_runs)
      .def_property_readonly("size", &Permutation::size)
      .def("positions", positions, WithoutGil());
  module.attr("ONE_WINDOW") = Outbox::kOneWindow;
  SharedClass<Outbox>(module, "Outbox")
      .def(py::init(&make_outbox), py::arg("store"), py::arg("piece_starts"),
           py::arg("permutation"), py::arg("world_size"), py::arg("key"),
           py::arg("window_bits") = Outbox::kOneWindow, py::arg("sums_checksum") = false)
      .def_property_readonly("checksum", &Outbox::checksum)
      .def_property_readonly("tallies", tallies_of);
  SharedClass<Packer>(module, "Packer")
      .def(py::init<std::shared_ptr<Outbox>, uint32_t, uint64_t, uint64_t>(), py::arg("outbox"),
           py::arg("rank"), py::arg("offset"), py::arg("place") = 0)
      .def_property_readonly(
          "tally",
          [](const Packer& packer) { return std::pair(packer.tally().rows, packer.tally().bytes); })
      .def_property_readonly("offset", &Packer::offset)
      .def("pack", pack);
  SharedClass<Inbox>(module, "Inbox")
      .def(py::init(&make_inbox), py::arg("schema"), py::arg("permutation"), py::arg("rank"),
           py::arg("tallies"), py::arg("key"), py::arg("neighbours") = std::vector<uint32_t>(),
           py::arg("is_whole") = true)
      .def_static("for_window", make_window_inbox)
      .def("announce", [](Inbox& inbox, uint32_t sender, uint64_t rows,
                          uint64_t bytes) { inbox.announce(sender, {rows, bytes}); })
      .def("received", &Inbox::received)
      .def("accept", accept_chunk)
      .def("keep", &Inbox::keep, WithoutGil())
      .def("adopt", &Inbox::adopt, WithoutGil())
      .def("finish", &Inbox::finish, WithoutGil());
  SharedClass<SharedInbox>(module, "SharedInbox")
      .def(py::init(&make_shared_inbox))
      .def("add", &SharedInbox::add, WithoutGil())
      .def("finish", &SharedInbox::finish, WithoutGil());
  module.def("pack_into_file", pack_into_file, WithoutGil());
  module.def("share_rows", share_rows, WithoutGil());
  module.def("permute", permute, WithoutGil());
  SharedClass<Donors>(module, "Donors")
      .def(py::init<std::shared_ptr<Schema>, uint64_t, uint64_t, uint64_t>())
      .def("consider", &Donors::consider, WithoutGil())
      .def("of", &Donors::of);
  module.def("merge", merge, WithoutGil());
  module.def(
      "checksum",
      [](const Store& store, const PieceStarts& piece_starts) {
        return checksum(store, piece_starts);
      },
      WithoutGil());
  module.def("checksum_in_order", checksum_in_order, WithoutGil());
}

}  // namespace fleetfeed
