// Python bindings of the shuffle order, the exchange of rows between ranks, and merging.
#pragma once

#include "bindings/common.h"
#include "shuffle/checksum.h"
#include "shuffle/inbox.h"
#include "shuffle/merge.h"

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
                        const Permutation& permutation, uint32_t world_size, KeyColumn key) {
  GilRelease released;
  return std::make_shared<Outbox>(store, piece_starts, Router{permutation, world_size, key});
}

inline Tallies tallies_of(const Outbox& outbox) {
  Tallies tallies;
  for (auto [rows, bytes] : outbox.tallies()) tallies.emplace_back(rows, bytes);
  return tallies;
}

inline py::bytes pack(Packer& packer, size_t max_rows, size_t max_bytes) {
  const size_t size = packer.measure(max_rows, max_bytes);
  py::bytes chunk(nullptr, size);
  auto* out = reinterpret_cast<uint8_t*>(PyBytes_AS_STRING(chunk.ptr()));
  without_gil([&] { packer.pack(out, size); });
  return chunk;
}

inline auto make_inbox(std::shared_ptr<Schema> schema, const Permutation& permutation,
                       uint32_t rank, const Tallies& tallies, KeyColumn key) {
  GilRelease released;
  std::vector<Tally> expected;
  for (auto [rows, bytes] : tallies) expected.push_back({rows, bytes});
  return std::make_shared<Inbox>(schema, permutation, rank, expected, key);
}

inline void accept_chunk(Inbox& inbox, uint32_t sender, uint64_t offset, const py::buffer& chunk) {
  const py::buffer_info view = chunk.request();
  const std::string_view bytes = bytes_of(view);
  GilRelease released;
  inbox.accept(sender, offset, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

inline void bind_shuffle(py::module_& module) {
  SharedClass<Permutation>(module, "Permutation")
      .def(py::init(&make_permutation), py::arg("size"), py::arg("seed"), py::arg("epoch"),
           py::arg("local") = false)
      .def("positions", positions, WithoutGil());
  SharedClass<Outbox>(module, "Outbox")
      .def(py::init(&make_outbox))
      .def_property_readonly("tallies", tallies_of);
  SharedClass<Packer>(module, "Packer")
      .def(py::init<std::shared_ptr<Outbox>, uint32_t, uint64_t>())
      .def("pack", pack);
  SharedClass<Inbox>(module, "Inbox")
      .def(py::init(&make_inbox))
      .def("received", &Inbox::received)
      .def("accept", accept_chunk)
      .def("keep", &Inbox::keep, WithoutGil())
      .def("finish", &Inbox::finish, WithoutGil());
  module.def("permute", permute, WithoutGil());
  module.def("draw_donors", draw_donors, WithoutGil());
  module.def("merge", merge, WithoutGil());
  module.def("checksum", checksum, WithoutGil());
}

}  // namespace fleetfeed
