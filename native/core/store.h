// Rows in large blocks of memory, with an index that gives their reading order.
#pragma once

#include <memory>
#include <tuple>
#include <utility>

#include "core/interrupt.h"
#include "core/pages.h"
#include "core/row.h"

namespace fleetfeed {

// Where rows lie, whatever the order they are read in.
struct Storage {
  struct Extent {
    const uint8_t *first, *last;  // Rows back to back.
  };

  std::vector<std::shared_ptr<void>> blocks;  // These own the memory of the extents.
  std::vector<Extent> extents;
  uint64_t bytes = 0;

  // The block costs no physical memory until it is written.
  uint8_t* add_block(size_t size) {
    const auto release = [size](uint8_t* data) { PageAllocator<uint8_t>().deallocate(data, size); };
    const std::shared_ptr<uint8_t> block(PageAllocator<uint8_t>().allocate(size), release);
    blocks.push_back(block);
    return block.get();
  }

  void add_extent(const uint8_t* first, size_t size) {
    if (extents.empty() || extents.back().last != first) extents.push_back({first, first});
    extents.back().last += size;
    bytes += size;
  }

  void add(const Storage& other) {
    blocks.insert(blocks.end(), other.blocks.begin(), other.blocks.end());
    extents.insert(extents.end(), other.extents.begin(), other.extents.end());
    bytes += other.bytes;
  }

  // Visits every row in the order of memory, and returns how many there are.
  template <class Visit>
  size_t scan(Visit visit) const {
    constexpr size_t kPrefetchDistance = 8 << 10;
    InterruptPoller poller;
    size_t count = 0;
    for (const Extent extent : extents) {
      for (const uint8_t* at = extent.first; at != extent.last; at += Row(at).size(), ++count) {
        // Only a row's size tells where the next one is, so the prefetch has to guess.
        for (size_t line = 0; line < 3; ++line) prefetch(at, kPrefetchDistance + 64 * line);
        visit(Row(at));
        poller.advance(1);
      }
    }
    return count;
  }
};

// A store never changes once it is built. Stores that differ only in order use the same blocks.
struct Store {
  std::shared_ptr<const Schema> schema;
  Storage storage;
  PageVector<Row> rows;

  uint64_t memory() const { return storage.bytes + rows.size() * sizeof(Row); }

  // Far faster than following a shuffled index, for kernels that need the rows in no order.
  template <class Visit>
  void scan(Visit visit) const {
    if (storage.scan(visit) != rows.size()) {
      throw std::logic_error("the index and the blocks differ");
    }
  }
};

// How many rows ahead to prefetch, in a loop that follows a shuffled index.
constexpr size_t kPrefetchRows = 16;

// Only a row's first 256 bytes are prefetched, since the hardware then prefetches the rest.
inline void prefetch_start(Row row) {
  for (size_t at = 0; at < 256; at += 64) prefetch(row.data(), at);
}

// A store, a first row, and the row after the last.
using RowRange = std::tuple<std::shared_ptr<Store>, size_t, size_t>;

// An index of the ranges' rows, one range after another. No row is copied.
inline PageVector<Row> gather_rows(const Schema& schema, const std::vector<RowRange>& ranges) {
  size_t total = 0;
  for (const auto& [store, first, last] : ranges) {
    if (store->schema.get() != &schema) throw std::invalid_argument("the runs differ in schema");
    if (first > last || last > store->rows.size()) throw std::out_of_range("no such rows");
    total += last - first;
  }
  PageVector<Row> rows;
  rows.reserve(total);
  InterruptPoller poller;
  for (const auto& [store, first, last] : ranges) {
    rows.insert(rows.end(), store->rows.begin() + first, store->rows.begin() + last);
    poller.advance(last - first);
  }
  return rows;
}

// The ranges give the order of the result, and must cover every row of the parts.
inline Store concatenate(std::shared_ptr<Schema> schema, const std::vector<const Store*>& parts,
                         const std::vector<RowRange>& ranges) {
  Store whole{schema, {}, gather_rows(*schema, ranges)};
  size_t total = 0;
  for (const Store* part : parts) {
    whole.storage.add(part->storage);
    total += part->rows.size();
  }
  if (whole.rows.size() != total) throw std::invalid_argument("the runs do not cover the rows");
  return whole;
}

}  // namespace fleetfeed
