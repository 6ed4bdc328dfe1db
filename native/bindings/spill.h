// Python bindings of rows on disk.
#pragma once

#include "bindings/common.h"
#include "core/writer.h"
#include "shuffle/piles.h"

namespace fleetfeed {

constexpr size_t kBlockFields = sizeof(Block) / sizeof(uint64_t);

// Closing a large file takes seconds, in which other threads should run.
inline std::shared_ptr<SpillFile> make_spill_file(int descriptor, bool has_keys) {
  return {new SpillFile(descriptor, has_keys), [](SpillFile* file) {
            std::optional<GilRelease> released;
            if (PyGILState_Check()) released.emplace();
            delete file;
          }};
}

inline Array<uint64_t> take_blocks(SpillFile& file) {
  const std::vector<Block> blocks = file.take_blocks();
  Array<uint64_t> table({blocks.size(), kBlockFields});
  append(reinterpret_cast<uint8_t*>(table.mutable_data()), blocks.data(), table.nbytes());
  return table;
}

inline Span<Block> blocks_in(const Array<uint64_t>& table) {
  const auto* const first = reinterpret_cast<const Block*>(table.data());
  return {first, first + table.size() / kBlockFields};
}

// For blocks that hold something other than rows.
inline void append_bytes(SpillFile& file, uint64_t label, const Array<uint8_t>& bytes) {
  GilRelease released;
  file.append(label, bytes.data(), bytes.size(), nullptr, 0);
}

inline Array<uint8_t> read_bytes(const SpillFile& file, const Array<uint64_t>& line) {
  if (line.size() != kBlockFields) throw std::invalid_argument("this is not one block");
  Block block = *blocks_in(line).first;
  block.rows = 0;  // It has no keys.
  Array<uint8_t> bytes(block.bytes);
  uint8_t* const out = bytes.mutable_data();
  without_gil([&] { file.read(block, out, nullptr); });
  return bytes;
}

inline Store read_table(const SpillFile& file, std::shared_ptr<Schema> schema,
                        const Array<uint64_t>& table, bool by_key) {
  const Span<Block> blocks = blocks_in(table);
  GilRelease released;
  return read_blocks(schema, file, blocks, by_key);
}

inline bool divide_table(std::shared_ptr<SpillFile> file, std::shared_ptr<Schema> schema,
                         const Array<uint64_t>& table, KeyColumn column) {
  const Span<Block> blocks = blocks_in(table);
  GilRelease released;
  return divide_pile(schema, file, blocks, column);
}

inline void bind_spill(py::module_& module) {
  SharedClass<SpillFile>(module, "SpillFile")
      .def(py::init(&make_spill_file))
      .def("fileno", &SpillFile::descriptor)
      .def_property_readonly("has_keys", &SpillFile::has_keys)
      .def("append", py::overload_cast<const Store&, size_t, bool>(&SpillFile::append),
           WithoutGil())
      .def(
          "drain",
          [](SpillFile& file, RowWriter& writer, size_t block_bytes, bool by_piece) {
            file.append(writer.written(), block_bytes, by_piece);
            writer.clear();
          },
          WithoutGil())
      .def("append_bytes", append_bytes)
      .def("read_bytes", read_bytes)
      .def("take_blocks", take_blocks)
      .def("read", read_table)
      .def("divide", divide_table);
  SharedClass<PileWriter>(module, "PileWriter")
      .def(py::init<std::shared_ptr<SpillFile>, uint64_t, size_t, size_t>())
      .def("add_by_position", &PileWriter::add_by_position, WithoutGil())
      .def("add_by_hash", &PileWriter::add_by_hash, WithoutGil())
      .def("finish", &PileWriter::finish, WithoutGil());
}

}  // namespace fleetfeed
