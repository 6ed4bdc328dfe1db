// Counts on their way between tables: as rows to the trainers that add them up, or on disk.
#pragma once

#include "core/instance.h"
#include "core/spill_file.h"
#include "core/writer.h"
#include "features/id_table.h"

namespace fleetfeed {

using IdTables = std::vector<std::shared_ptr<IdTable>>;
// An IdTable::MakeRoom for any of several tables.
using MakeRoomIn = std::function<void(const std::shared_ptr<IdTable>&)>;

inline IdTable::MakeRoom room_in(const std::shared_ptr<IdTable>& table,
                                 const MakeRoomIn& make_room) {
  if (!make_room) return nullptr;
  return [&] { make_room(table); };
}

// Adds `count` pairs of an id and its amount, of which word(i) gives each half.
template <class WordAt>
void add_pairs(size_t count, WordAt word, const std::shared_ptr<IdTable>& table,
               const MakeRoomIn& make_room) {
  constexpr size_t kPart = 1024;
  int64_t ids[kPart], amounts[kPart];
  for (size_t first = 0; first < count; first += kPart) {
    const size_t size = std::min(kPart, count - first);
    for (size_t i = 0; i < size; ++i) {
      ids[i] = word(2 * (first + i));
      amounts[i] = word(2 * (first + i) + 1);
    }
    table->add(ids, size, amounts, room_in(table, make_room));
  }
}

// Each id has one owner, and `keys` has the key that routes a row to each. A row has that key, the
// index of a table, and pairs of an id and its count.
inline Store counts_as_rows(std::shared_ptr<Schema> schema, const IdTables& tables,
                            const std::vector<uint64_t>& keys) {
  constexpr size_t kHead = 2, kMostValues = kHead + 2 * 1024;
  if (keys.empty()) throw std::invalid_argument("there is no owner");
  RowWriter writer(std::move(schema));
  std::vector<std::vector<uint64_t>> rows(keys.size());
  const auto write = [&](std::vector<uint64_t>& row) {
    const uint32_t length = row.size() - kHead;
    if (length)
      writer.write(Instance{{&length, &length + 1}, {row.data(), row.data() + row.size()}, {}, {}});
    row.resize(kHead);
  };
  for (uint64_t index = 0; index < tables.size(); ++index) {
    for (size_t owner = 0; owner < keys.size(); ++owner) rows[owner] = {keys[owner], index};
    tables[index]->for_each_part(1, [&](const int64_t* ids, const int64_t* counts, size_t size) {
      for (size_t i = 0; i < size; ++i) {
        auto& row = rows[__uint128_t{xxh64(&ids[i], sizeof *ids, 0)} * keys.size() >> 64];
        row.push_back(ids[i]);
        row.push_back(counts[i]);
        if (row.size() == kMostValues) write(row);
      }
    });
    for (auto& row : rows) write(row);
  }
  return writer.take();
}

inline void add_counts(const Store& rows, const IdTables& tables, const MakeRoomIn& make_room) {
  rows.scan([&](Row row) {
    const Field index = find_field(*rows.schema, row, 1), pairs = find_field(*rows.schema, row, 2);
    const auto word = [&](size_t i) { return pairs.id(i); };
    add_pairs(pairs.count / 2, word, tables.at(index.id(0)), make_room);
  });
}

// A block has pairs of an id and its count, as wide as the table's, and counts each as a row.
template <class Word>
void spill_pairs(const IdTable& table, SpillFile& file, uint64_t first_label, uint64_t sections) {
  constexpr size_t kBlockWords = (256 << 10) / sizeof(Word);
  std::vector<Word> words;
  for (uint64_t section = 0; section < sections; ++section) {
    const auto write = [&] {
      const auto* const bytes = reinterpret_cast<const uint8_t*>(words.data());
      file.append(first_label + section, bytes, words.size() * sizeof(Word), nullptr,
                  words.size() / 2);
      words.clear();
    };
    const auto gather = [&](const int64_t* ids, const int64_t* counts, size_t size) {
      words.resize(words.size() + 2 * size);
      Word* out = words.data() + words.size() - 2 * size;
      for (size_t i = 0; i < size; ++i) *out++ = ids[i], *out++ = counts[i];
      if (words.size() >= kBlockWords) write();
    };
    table.for_each_part(1, gather, {section, sections});
    if (!words.empty()) write();
  }
}

inline void spill_counts(const IdTable& table, SpillFile& file, uint64_t first_label,
                         uint64_t sections) {
  if (file.has_keys()) throw std::invalid_argument("counts have no keys");
  (table.is_wide() ? spill_pairs<uint64_t> : spill_pairs<uint32_t>)(table, file, first_label,
                                                                    sections);
}

inline void add_spilled_counts(const SpillFile& file, Span<Block> blocks,
                               const std::shared_ptr<IdTable>& table, const MakeRoomIn& make_room) {
  constexpr size_t kBlocksAhead = 16;
  if (file.has_keys()) throw std::invalid_argument("counts have no keys");
  std::vector<uint8_t> bytes;
  for (size_t next = 0, announced = 0; next < blocks.size(); ++next) {
    while (announced < std::min(next + kBlocksAhead, blocks.size())) {
      file.announce_read(blocks.first[announced++]);
    }
    const Block& block = blocks.first[next];
    bytes.resize(block.bytes);
    file.read(block, bytes.data(), nullptr);
    const auto add = [&](auto word) {
      const auto at = [&](size_t i) { return load<decltype(word)>(&bytes[i * sizeof word]); };
      add_pairs(block.bytes / sizeof word / 2, at, table, make_room);
    };
    block.bytes == block.rows * 2 * sizeof(uint64_t) ? add(uint64_t{}) : add(uint32_t{});
  }
}

}  // namespace fleetfeed
