// Rows in large blocks, with an index in reading order.
#pragma once

#include <memory>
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

  std::vector<std::shared_ptr<void>> blocks;  // Whatever owns the extents.
  std::vector<Extent> extents;
  uint64_t bytes = 0;

  uint8_t* add_block(size_t size) {
    const auto block = std::make_shared<Block>(size);
    blocks.push_back(block);
    return block->data();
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
};

// Meets every row in the order of memory, which is far faster than following a shuffled index.
class Scan {
 public:
  explicit Scan(const Storage& storage)
      : next_extent_(storage.extents.begin()), no_extent_(storage.extents.end()) {}

  // Returns how many rows it wrote: fewer than `most` only at the end.
  size_t take(Row* rows, size_t most) {
    size_t count = 0;
    while (count < most) {
      if (rest_.first != rest_.last) {
        // Each size leads to the next row, so only a guess can run ahead of the misses.
        for (size_t line = 0; line < 3; ++line) prefetch(rest_.first, kLookAhead + 64 * line);
        rows[count] = Row(rest_.first);
        rest_.first += rows[count++].size();
      } else if (next_extent_ != no_extent_) {
        rest_ = *next_extent_++;
      } else {
        break;
      }
    }
    return count;
  }

 private:
  static constexpr size_t kLookAhead = 8 << 10;

  std::vector<Storage::Extent>::const_iterator next_extent_, no_extent_;
  Storage::Extent rest_{};
};

// Immutable once built. Stores that differ only in order share their blocks.
struct Store {
  std::shared_ptr<const Schema> schema;
  Storage storage;
  PageVector<Row> rows;

  uint64_t memory() const { return storage.bytes + rows.size() * sizeof(Row); }

  // A `Scan` of the storage must meet the rows of the index and no others.
  void require_scanned(size_t count) const {
    if (count != rows.size()) throw std::logic_error("the index and the blocks differ");
  }
};

// How many rows ahead a shuffled scan asks for memory.
constexpr size_t kPrefetchRows = 16;

inline void prefetch_header(Row row) { prefetch(row.data(), kSizeAt); }

// The hardware follows a longer row by itself.
inline void prefetch_start(Row row) {
  for (size_t at = 0; at < 256; at += 64) prefetch(row.data(), at);
}

// Consecutive rows of a store.
struct RowRange {
  const Store* store;
  size_t first, last;
};

// Strings the runs together, copying only the index.
inline PageVector<Row> gather_rows(const Schema& schema, const std::vector<RowRange>& runs,
                                   const Checkpoint& checkpoint) {
  size_t total = 0;
  for (auto [store, first, last] : runs) {
    if (store->schema.get() != &schema) throw std::invalid_argument("the runs differ in schema");
    if (first > last || last > store->rows.size()) throw std::out_of_range("no such rows");
    total += last - first;
  }
  PageVector<Row> rows;
  rows.reserve(total);
  InterruptPoller poller(checkpoint);
  for (auto [store, first, last] : runs) {
    rows.insert(rows.end(), store->rows.begin() + first, store->rows.begin() + last);
    poller.advance(last - first);
  }
  return rows;
}

// The runs must cover every row of the parts.
inline Store concatenate(std::shared_ptr<const Schema> schema,
                         const std::vector<const Store*>& parts, const std::vector<RowRange>& runs,
                         const Checkpoint& checkpoint) {
  Store whole{schema, {}, gather_rows(*schema, runs, checkpoint)};
  size_t total = 0;
  for (const Store* part : parts) {
    whole.storage.add(part->storage);
    total += part->rows.size();
  }
  if (whole.rows.size() != total) throw std::invalid_argument("the runs do not cover the rows");
  return whole;
}

}  // namespace fleetfeed
