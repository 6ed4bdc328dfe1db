// Python bindings; _native.pyi describes them. Loops over bytes run without the GIL.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "gil.h"
#include "inbox.h"
#include "multislot.h"
#include "transpose.h"

namespace py = pybind11;
using namespace fleetfeed;

namespace {

using Pairs = std::vector<std::pair<uint64_t, uint64_t>>;
template <class T>
using Class = py::class_<T, std::shared_ptr<T>>;

template <class T>
py::array_t<T> to_array(Buffer<T>& buffer) {
  py::capsule owner(buffer.items.get(), [](void* items) { delete[] static_cast<T*>(items); });
  return py::array_t<T>(buffer.size, buffer.items.release(), owner);
}

py::tuple transpose(const Store& store, size_t first, size_t last) {
  Columns columns;
  {
    Unlocked unlocked;
    columns = Transposer(store, first, last).run();
  }
  const py::tuple values =
      py::make_tuple(to_array(columns.ids), to_array(columns.floats), to_array(columns.text));
  return py::make_tuple(values, to_array(columns.offsets), columns.spans);
}

uint64_t parse(MultiSlotParser& parser, const py::buffer& buffer, size_t size, uint64_t number) {
  const py::buffer_info view = buffer.request();
  const char* text = static_cast<const char*>(view.ptr);
  if (!PyBuffer_IsContiguous(view.view(), 'C') || size > size_t(view.size) ||
      size_t(view.size) - size < kPadding || (size && text[size - 1] != '\n')) {
    throw std::invalid_argument("the text must end in a newline, followed by padding");
  }
  try {
    Unlocked unlocked;
    return parser.parse({text, size}, number);
  } catch (const BadLine& bad) {
    const py::tuple details = py::make_tuple(bad.line, bad.column, bad.problem,
                                             py::bytes(bad.token), py::bytes(bad.text));
    py::set_error(py::module_::import("fleetfeed.dataset._native").attr("BadLine"), details);
    throw py::error_already_set();
  }
}

py::bytes pack(Packer& packer, size_t max_rows, size_t max_bytes) {
  const size_t size = packer.measure(max_rows, max_bytes);
  py::bytes chunk(nullptr, size);
  auto* out = reinterpret_cast<uint8_t*>(PyBytes_AS_STRING(chunk.ptr()));
  {
    Unlocked unlocked;
    packer.pack(out, size);
  }
  return chunk;
}

void bind_store(py::module_& module) {
  Class<Schema>(module, "Schema").def(py::init([](const Pairs& kinds_and_widths) {
    std::vector<Column> columns;
    for (auto [kind, width] : kinds_and_widths) {
      if (kind > kText || width > kMaxRowSize || (kind == kText && width)) {
        throw std::invalid_argument("no such column");
      }
      columns.push_back({Kind(kind), uint32_t(width)});
    }
    return Schema(std::move(columns));
  }));

  Class<Store>(module, "Store")
      .def("__len__", [](const Store& store) { return store.rows.size(); })
      .def_property_readonly("memory", &Store::memory)
      .def("transpose", transpose)
      .def("permute", [](const Store& store, const Permutation& permutation,
                         std::optional<std::vector<uint64_t>> piece_starts) {
        Unlocked unlocked;
        if (!piece_starts) return permute(store, permutation, nullptr, unlocked.checkpoint());
        const Numbering numbering{std::move(*piece_starts)};
        return permute(store, permutation, &numbering, unlocked.checkpoint());
      });

  Class<MultiSlotParser>(module, "MultiSlotParser")
      .def(py::init<std::shared_ptr<Schema>, bool>())
      .def("parse", parse)
      .def_property_readonly("rows",
                             [](const MultiSlotParser& self) { return self.written().rows.size(); })
      .def_property_readonly("memory",
                             [](const MultiSlotParser& self) { return self.written().memory(); });

  module.def("concatenate",
             [](std::shared_ptr<Schema> schema, const std::vector<const MultiSlotParser*>& parsers,
                const std::vector<std::array<size_t, 3>>& triples) {
               std::vector<const Store*> parts;
               for (const MultiSlotParser* parser : parsers) parts.push_back(&parser->written());
               std::vector<Run> runs;
               for (auto [part, first, count] : triples) runs.push_back({part, first, count});
               Unlocked unlocked;
               return concatenate(std::move(schema), parts, runs, unlocked.checkpoint());
             });
}

void bind_shuffle(py::module_& module) {
  Class<Permutation>(module, "Permutation")
      .def(py::init([](uint64_t size, uint64_t seed, uint64_t epoch, bool local) {
             return Permutation(size, seed, epoch,
                                local ? Purpose::kLocalShuffle : Purpose::kGlobalShuffle);
           }),
           py::arg("size"), py::arg("seed"), py::arg("epoch"), py::arg("local") = false)
      .def("positions", [](const Permutation& permutation, std::vector<uint64_t> numbers) {
        Unlocked unlocked;
        for_each_position(
            permutation, numbers.size(), [&](size_t i) { return numbers[i]; },
            [&](size_t i, uint64_t position) { numbers[i] = position; }, unlocked.checkpoint());
        return numbers;
      });

  Class<Outbox>(module, "Outbox")
      .def(py::init([](std::shared_ptr<Store> store, std::vector<uint64_t> piece_starts,
                       const Permutation& permutation, uint32_t world_size) {
        Unlocked unlocked;
        return std::make_shared<Outbox>(std::move(store), Numbering{std::move(piece_starts)},
                                        permutation, world_size, unlocked.checkpoint());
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
                       uint32_t rank, const Pairs& pairs) {
        Unlocked unlocked;
        std::vector<Tally> expected;
        for (auto [rows, bytes] : pairs) expected.push_back({rows, bytes});
        return std::make_shared<Inbox>(std::move(schema), permutation, rank, expected);
      }))
      .def("received", &Inbox::received)
      .def("accept",
           [](Inbox& inbox, uint32_t sender, uint64_t offset, const py::bytes& chunk) {
             const std::string_view bytes = chunk;
             Unlocked unlocked;
             inbox.accept(sender, offset, reinterpret_cast<const uint8_t*>(bytes.data()),
                          bytes.size());
           })
      .def("finish", &Inbox::finish, py::call_guard<Unlocked>());

  module.def("xxh64", [](const py::bytes& data, uint64_t seed) {
    const std::string_view bytes = data;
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
  py::exception<BadLine>(module, "BadLine");
  py::register_exception<InvalidRows>(module, "InvalidRows");
  bind_store(module);
  bind_shuffle(module);
}
