// Python bindings; _native.pyi describes them. Loops over bytes run without the GIL.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "batch/lookahead.h"
#include "bindings/bind_parsers.h"
#include "bindings/gil.h"
#include "core/row_file.h"
#include "features/tdm.h"
#include "shuffle/checksum.h"
#include "shuffle/inbox.h"
#include "shuffle/merge.h"

namespace py = pybind11;
using namespace fleetfeed;

namespace {

using Numbers = std::vector<uint64_t>;
using Pairs = std::vector<std::pair<uint64_t, uint64_t>>;
using Runs = std::vector<std::tuple<std::shared_ptr<Store>, size_t, size_t>>;
template <class T>
using Class = py::class_<T, std::shared_ptr<T>>;

template <class T>
py::array_t<T> to_array(Buffer<T>& buffer) {
  py::capsule owner(buffer.items.get(), [](void* items) { delete[] static_cast<T*>(items); });
  return py::array_t<T>(buffer.size, buffer.items.release(), owner);
}

std::vector<RowRange> to_runs(const Runs& triples) {
  std::vector<RowRange> runs;
  for (const auto& [store, first, last] : triples) runs.push_back({store.get(), first, last});
  return runs;
}

// `make` runs without the GIL.
template <class Make>
py::tuple to_arrays(Make make) {
  Columns columns = make(GilRelease());
  const py::tuple values =
      py::make_tuple(to_array(columns.ids), to_array(columns.floats), to_array(columns.text));
  return py::make_tuple(values, to_array(columns.offsets), columns.spans);
}

py::bytes pack(Packer& packer, size_t max_rows, size_t max_bytes) {
  const size_t size = packer.measure(max_rows, max_bytes);
  py::bytes chunk(nullptr, size);
  auto* out = reinterpret_cast<uint8_t*>(PyBytes_AS_STRING(chunk.ptr()));
  {
    GilRelease released;
    packer.pack(out, size);
  }
  return chunk;
}

void bind_store(py::module_& module) {
  Class<Schema>(module, "Schema")
      .def(py::init(
          [](const std::vector<std::tuple<uint8_t, uint32_t, uint32_t, uint64_t>>& declared) {
            std::vector<Column> columns;
            for (auto [kind, width, unit, buckets] : declared) {
              if (kind > kText || width > kMaxRowSize || (kind == kText && width) ||
                  (kind != kId && buckets)) {
                throw std::invalid_argument("no such column");
              }
              columns.push_back({Kind(kind), width, unit, buckets});
            }
            return Schema(std::move(columns));
          }));

  Class<Store>(module, "Store")
      .def("__len__", [](const Store& store) { return store.rows.size(); })
      .def_property_readonly("memory", &Store::memory);

  module.def("transpose", [](const Schema& schema, const Runs& runs, size_t least_rows) {
    return to_arrays([&](GilRelease&& released) {
      return transpose(schema, to_runs(runs), least_rows, released.checkpoint());
    });
  });
  Class<Lookahead>(module, "Lookahead")
      .def(py::init<std::shared_ptr<Schema>, size_t>())
      .def("order",
           [](Lookahead& lookahead, const Runs& runs) {
             Lookahead::Stores stores;
             for (const auto& run : runs) stores.push_back(std::get<0>(run));
             lookahead.order(to_runs(runs), std::move(stores));
           })
      .def_property_readonly("is_ready", &Lookahead::is_ready)
      .def("take", [](Lookahead& lookahead) {
        return to_arrays([&](GilRelease&&) { return lookahead.take(); });
      });

  module.def("checksum", [](const Store& store, Numbers piece_starts) {
    GilRelease released;
    return Checksum(*store.schema).of(store, {std::move(piece_starts)}, released.checkpoint());
  });
  module.def("save_rows", [](const Store& store, int descriptor) {
    GilRelease released;
    save_rows(store, descriptor, released.checkpoint());
  });
  module.def("map_rows", [](std::shared_ptr<Schema> schema, int descriptor, size_t size) {
    GilRelease released;
    return map_rows(std::move(schema), descriptor, size);
  });
  module.def("concatenate", [](std::shared_ptr<Schema> schema,
                               const std::vector<const Store*>& parts, const Runs& runs) {
    GilRelease released;
    return concatenate(std::move(schema), parts, to_runs(runs), released.checkpoint());
  });
}

void bind_rewriting(py::module_& module) {
  module.def("merge", [](const Store& store, Numbers piece_starts, uint32_t key, uint64_t size) {
    GilRelease released;
    auto [merged, dropped] =
        Merger(store, {std::move(piece_starts)}, key, size).run(released.checkpoint());
    return std::tuple(std::move(merged), dropped.wrong_size_groups, dropped.conflicting_groups,
                      dropped.rows);
  });

  module.def(
      "tdm_sample", [](const Store& store, Numbers piece_identities, uint64_t branch,
                       const std::vector<std::pair<Array<uint64_t>, Array<uint64_t>>>& levels,
                       std::vector<uint32_t> negatives, uint32_t target, uint32_t label,
                       std::vector<uint32_t> histories, uint64_t seed, bool label_is_guessed) {
        Tree tree{branch, {}};
        for (const auto& [codes, ids] : levels) {
          tree.levels.push_back(
              {{codes.data(), codes.data() + codes.size()}, {ids.data(), ids.data() + ids.size()}});
        }
        GilRelease released;
        return TdmSampler(store, std::move(tree),
                          {negatives, target, label, histories, seed, label_is_guessed})
            .run(piece_identities.size(), {piece_identities}, released.checkpoint());
      });
}

void bind_order(py::module_& module) {
  Class<Permutation>(module, "Permutation")
      .def(py::init([](uint64_t size, uint64_t seed, uint64_t epoch, bool local) {
             return Permutation(size, seed, epoch,
                                local ? Purpose::kLocalShuffle : Purpose::kGlobalShuffle);
           }),
           py::arg("size"), py::arg("seed"), py::arg("epoch"), py::arg("local") = false)
      .def("positions", [](const Permutation& permutation, std::vector<uint64_t> numbers) {
        GilRelease released;
        for_each_position(
            permutation, numbers.size(), [&](size_t i) { return numbers[i]; },
            [&](size_t i, uint64_t position) { numbers[i] = position; }, released.checkpoint());
        return numbers;
      });

  module.def("permute", [](const Store& store, const Permutation& permutation,
                           std::optional<Numbers> piece_starts) {
    GilRelease released;
    if (!piece_starts) return permute(store, permutation, nullptr, released.checkpoint());
    const Numbering numbering{std::move(*piece_starts)};
    if (store.rows.size() == permutation.size()) {
      return permute(store, permutation, &numbering, released.checkpoint());
    }
    return sort_by_position(store, permutation, numbering, released.checkpoint());
  });

  module.def("draw_donors", [](const Store& store, uint64_t seed, uint64_t pool) {
    GilRelease released;
    return draw_donors(store, seed, pool, released.checkpoint());
  });
}

void bind_exchange(py::module_& module) {
  Class<Outbox>(module, "Outbox")
      .def(py::init([](std::shared_ptr<Store> store, Numbers piece_starts,
                       const Permutation& permutation, uint32_t world_size, KeyColumn key) {
        GilRelease released;
        return std::make_shared<Outbox>(std::move(store), Numbering{std::move(piece_starts)},
                                        Router{permutation, world_size, key},
                                        released.checkpoint());
      }))
      .def_property_readonly("tallies", [](const Outbox& outbox) {
        Pairs pairs;
        for (const Tally& tally : outbox.tallies()) pairs.emplace_back(tally.rows, tally.bytes);
        return pairs;
      });

  Class<Packer>(module, "Packer")
      .def(py::init<std::shared_ptr<Outbox>, uint32_t, uint64_t>())
      .def("pack", pack);

  Class<Inbox>(module, "Inbox")
      .def(py::init([](std::shared_ptr<Schema> schema, const Permutation& permutation,
                       uint32_t rank, const Pairs& pairs, KeyColumn key) {
        GilRelease released;
        std::vector<Tally> expected;
        for (auto [rows, bytes] : pairs) expected.push_back({rows, bytes});
        return std::make_shared<Inbox>(std::move(schema), permutation, rank, expected, key);
      }))
      .def("received", &Inbox::received)
      .def("accept",
           [](Inbox& inbox, uint32_t sender, uint64_t offset, const py::buffer& rows) {
             const py::buffer_info view = rows.request();
             const std::string_view bytes = bytes_of(view);
             GilRelease released;
             inbox.accept(sender, offset, reinterpret_cast<const uint8_t*>(bytes.data()),
                          bytes.size());
           })
      .def("keep",
           [](Inbox& inbox, Packer& packer, size_t enough) {
             GilRelease released;
             return inbox.keep(packer, enough);
           })
      .def("finish", [](Inbox& inbox) {
        GilRelease released;
        return inbox.finish(released.checkpoint());
      });

  module.def("xxh64", [](const py::buffer& data, uint64_t seed) {
    const py::buffer_info view = data.request();
    const std::string_view bytes = bytes_of(view);
    return xxh64(bytes.data(), bytes.size(), seed);
  });
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.attr("ID") = int(kId);
  module.attr("FLOAT") = int(kFloat);
  module.attr("TEXT") = int(kText);
  module.attr("PADDING") = kPadding;
  module.attr("RECORD_BITS") = kRecordBits;
  module.attr("INDEX_BYTES_PER_ROW") = sizeof(Row);
  const auto invalid_rows = py::register_local_exception<InvalidRows>(module, "InvalidRows");
  py::register_local_exception<InvalidKey>(module, "InvalidKey", invalid_rows);
  bind_store(module);
  bind_parsers(module);
  bind_rewriting(module);
  bind_order(module);
  bind_exchange(module);
}
