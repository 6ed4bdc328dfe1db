// Rows in large segments of memory, with an index that gives their reading order.
#pragma once

#include <memory>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "core/segment.h"

namespace fleetfeed {

// Nobody may write to rows that are shared, so where their numbers change, this tells the new ones.
struct Numbering {
  virtual ~Numbering() = default;

  virtual uint64_t find(Row row) const = 0;
  // The same for some rows, whose cache misses can then overlap.
  virtual void find(const Row* rows, size_t count, uint64_t* numbers) const {
    for (size_t i = 0; i < count; ++i) numbers[i] = find(rows[i]);
  }
  virtual uint64_t memory() const { return 0; }
};

// Where rows lie, whatever the order they are read in.
struct Storage {
  struct Extent {
    const uint8_t *first, *last;  // Rows back to back.
  };

  Segments segments;
  // Empty if the segments also hold other trainers' rows. Only the index then tells which are ours.
  std::vector<Extent> extents;
  uint64_t bytes = 0;  // Of our rows alone, so that the trainers of a host count each row once.
  std::shared_ptr<const Numbering> numbering;
  // The segments and extents are another store's, from which the index picks some rows.
  bool is_view = false;
  // Of a selection: for each segment the bytes that it cannot free, with the rows that it left out.
  std::vector<uint64_t> kept_alive;

  uint64_t memory() const {
    if (kept_alive.empty()) return bytes;
    return std::accumulate(kept_alive.begin(), kept_alive.end(), numbering->memory());
  }

  uint8_t* add_segment(size_t size) {
    return segments.emplace_back(std::make_shared<Segment>(size))->data();
  }

  // The number that the row holds, or would hold if it had been copied and not shared.
  uint64_t number_of(Row row) const { return numbering ? numbering->find(row) : row.number(); }

  void add_extent(const uint8_t* first, size_t size) {
    if (extents.empty() || extents.back().last != first) extents.push_back({first, first});
    extents.back().last += size;
    bytes += size;
  }

  void add(const Storage& other) {
    segments.insert(segments.end(), other.segments.begin(), other.segments.end());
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

// How many rows ahead to prefetch, in a loop that follows a shuffled index.
constexpr size_t kPrefetchRows = 16;

// Only a row's first 256 bytes are prefetched, since the hardware then prefetches the rest.
inline void prefetch_start(Row row) {
  for (size_t at = 0; at < 256; at += 64) prefetch(row.data(), at);
}

inline void prefetch_header(Row row) {
  prefetch(row.data(), 0);
  prefetch(row.data(), 23);  // A check also reads the lengths and codes of a short row.
}

// A store never changes once it is built. Stores that differ only in order use the same segments.
struct Store {
  std::shared_ptr<const Schema> schema;
  Storage storage;
  PageVector<Row> rows;

  uint64_t memory() const { return storage.memory() + rows.size() * sizeof(Row); }

  uint64_t instance_number(Row row, const PieceStarts& piece_starts) const {
    return fleetfeed::instance_number(storage.number_of(row), piece_starts);
  }

  void instance_numbers(const Row* some, size_t count, const PieceStarts& piece_starts,
                        uint64_t* numbers) const {
    if (storage.numbering) storage.numbering->find(some, count, numbers);
    for (size_t i = 0; i < count; ++i) {
      const uint64_t stored = storage.numbering ? numbers[i] : some[i].number();
      numbers[i] = fleetfeed::instance_number(stored, piece_starts);
    }
  }

  // For kernels that need the rows in no order. That of memory is the fastest, where it is known.
  template <class Visit>
  void scan(Visit visit) const {
    if (!storage.extents.empty() && !storage.is_view) {
      if (storage.scan(visit) == rows.size()) return;
      throw std::logic_error("the index and the segments differ");
    }
    constexpr size_t kAhead = 4 * kPrefetchRows;
    InterruptPoller poller;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (i + kAhead < rows.size()) prefetch_header(rows[i + kAhead]);
      visit(rows[i]);
      poller.advance(1);
    }
  }
};

// The rows from `first` up to `last`. None is copied.
inline Store part(const Store& store, size_t first, size_t last) {
  if (first > last || last > store.rows.size()) throw std::out_of_range("no such rows");
  Store part{store.schema, {}, {}};
  part.storage.segments = store.storage.segments;
  part.storage.numbering = store.storage.numbering;
  part.rows.assign(store.rows.begin() + first, store.rows.begin() + last);
  for (Row row : part.rows) part.storage.bytes += row.size();
  return part;
}

// The rows from `first` on, as many as fit in `room` if each takes `overhead` more bytes, but at
// least one. No row is copied.
inline Store slice(const Store& store, size_t first, size_t room, size_t overhead) {
  if (first > store.rows.size()) throw std::out_of_range("no such rows");
  size_t last = first, bytes = 0;
  for (; last < store.rows.size(); bytes += store.rows[last++].size()) {
    if (last + kPrefetchRows < store.rows.size()) prefetch_header(store.rows[last + kPrefetchRows]);
    if (last > first && bytes + store.rows[last].size() + (last - first + 1) * overhead > room)
      break;
  }
  return part(store, first, last);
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
