// Rows in large blocks, with an index in reading order.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "pages.h"
#include "row.h"

namespace fleetfeed {

// Called now and then by a kernel that visits every row; it may throw to stop the kernel.
using Checkpoint = std::function<void()>;

class Pacer {
 public:
  explicit Pacer(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  void count(size_t rows) {
    if ((rows_ += rows) >= kRowsPerCheckpoint) rows_ = 0, checkpoint_();
  }

 private:
  static constexpr size_t kRowsPerCheckpoint = 1 << 18;

  const Checkpoint& checkpoint_;
  size_t rows_ = 0;
};

// Immutable once built. Stores that differ only in order share their blocks.
struct Store {
  std::shared_ptr<const Schema> schema;
  std::vector<std::shared_ptr<void>> blocks;  // Whatever owns the rows.
  PageVector<Row> rows;
  uint64_t row_bytes = 0;

  uint64_t memory() const { return row_bytes + rows.size() * sizeof(Row); }

  uint8_t* add_block(size_t size) {
    const auto block = std::make_shared<Block>(size);
    blocks.push_back(block);
    return block->data();
  }
};

// How many rows ahead a shuffled scan asks for memory.
constexpr size_t kPrefetchRows = 16;

inline void prefetch_header(Row row) { __builtin_prefetch(row.data() + kSizeAt); }

// The hardware follows a longer row by itself.
inline void prefetch_start(Row row) {
  for (size_t at = 0; at < 256; at += 64) __builtin_prefetch(row.data() + at);
}

// Consecutive rows of a store.
struct Run {
  const Store* store;
  size_t first, last;
};

// Strings the runs together, copying only the index.
inline PageVector<Row> rows_of(const Schema& schema, const std::vector<Run>& runs,
                               const Checkpoint& checkpoint) {
  size_t total = 0;
  for (auto [store, first, last] : runs) {
    if (store->schema.get() != &schema) throw std::invalid_argument("the runs differ in schema");
    if (first > last || last > store->rows.size()) throw std::out_of_range("no such rows");
    total += last - first;
  }
  PageVector<Row> rows;
  rows.reserve(total);
  Pacer pacer(checkpoint);
  for (auto [store, first, last] : runs) {
    rows.insert(rows.end(), store->rows.begin() + first, store->rows.begin() + last);
    pacer.count(last - first);
  }
  return rows;
}

// The runs must cover every row of the parts.
inline Store concatenate(std::shared_ptr<const Schema> schema,
                         const std::vector<const Store*>& parts, const std::vector<Run>& runs,
                         const Checkpoint& checkpoint) {
  Store whole{schema, {}, rows_of(*schema, runs, checkpoint), 0};
  size_t total = 0;
  for (const Store* part : parts) {
    whole.blocks.insert(whole.blocks.end(), part->blocks.begin(), part->blocks.end());
    whole.row_bytes += part->row_bytes;
    total += part->rows.size();
  }
  if (whole.rows.size() != total) throw std::invalid_argument("the runs do not cover the rows");
  return whole;
}

}  // namespace fleetfeed
