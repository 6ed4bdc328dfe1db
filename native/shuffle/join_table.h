// Finds rows by their keys. Such a row is an entry: its last column is a text, which is its key.
#pragma once

#include "core/store.h"
#include "shuffle/join_keys.h"

namespace fleetfeed {

// What becomes of two entries with one key. If their numbers are equal too, either will do.
enum class Keep { kNeither, kFirst, kLast };

class JoinTable {
 public:
  // So many keys are looked up together, so that their cache misses overlap.
  static constexpr size_t kAtOnce = 64;
  static constexpr size_t kCellsPerEntry = 3;  // With few collisions, few branches are a surprise.

  JoinTable(std::shared_ptr<const Store> entries, Keep keep)
      : entries_(std::move(entries)),
        key_index_(key_index_of(schema())),
        cells_(entries_->rows.size() * kCellsPerEntry + 1) {
    const PageVector<Row>& rows = entries_->rows;
    InterruptPoller poller;
    for (size_t first = 0; first < rows.size(); first += kAtOnce, poller.advance(kAtOnce)) {
      const size_t count = std::min(kAtOnce, rows.size() - first);
      uint64_t hashes[kAtOnce];
      for (size_t i = 0; i < count; ++i) hashes[i] = announce(key_of(rows[first + i]));
      for (size_t i = 0; i < count; ++i) add(rows[first + i], hashes[i], keep);
    }
  }

  static uint32_t key_index_of(const Schema& schema) {
    if (schema.columns.empty() || !schema.columns.back().is_line_field()) {
      throw std::invalid_argument("the rows have no keys");
    }
    return schema.ragged_count - 1;
  }

  static std::string_view key_of(Row entry, uint32_t key_index) {
    const size_t size = entry.lengths()[key_index];
    return {reinterpret_cast<const char*>(entry.data()) + entry.size() - size, size};
  }

  const Schema& schema() const { return *entries_->schema; }

  // For up to kAtOnce keys. One that is not there gets a row without data.
  void find(const std::string_view* keys, size_t count, Row* found) const {
    uint64_t hashes[kAtOnce];
    size_t places[kAtOnce];
    for (size_t i = 0; i < count; ++i) hashes[i] = announce(keys[i]);
    for (size_t i = 0; i < count; ++i) {
      places[i] = next_candidate(home_of(hashes[i]), hashes[i]);
      prefetch_entry(entry_in(cells_[places[i]]));
    }
    for (size_t i = 0; i < count; ++i) {
      found[i] = entry_in(cells_[place_of(keys[i], hashes[i], places[i])]);
    }
  }

  // One entry for each key. None is copied.
  Store distinct() const {
    Store kept = part(*entries_, 0, 0);
    for (const uint64_t cell : cells_) {
      if (cell) kept.storage.bytes += kept.rows.emplace_back(entry_in(cell)).size();
    }
    return kept;
  }

 private:
  // A cell holds an entry's address above some bits of its hash. Linux gives no higher address
  // unless it is asked to.
  static constexpr unsigned kTagBits = 16;
  using Tag = uint16_t;

  static Row entry_in(uint64_t cell) { return Row(reinterpret_cast<uint8_t*>(cell >> kTagBits)); }

  static void prefetch_entry(Row entry) {
    prefetch(entry.data(), kSizeAt);
    prefetch(entry.data(), 48);
  }

  // Not the hash that chose the rank and the pile, which these keys have bits of in common.
  static uint64_t hash_of(std::string_view key) {
    if (key.size() != sizeof(uint64_t)) return xxh64(key.data(), key.size(), 1);
    const __uint128_t product = __uint128_t{load<uint64_t>(key.data())} * 0x9e3779b97f4a7c15;
    return (uint64_t(product >> 64) ^ uint64_t(product)) * 0xbf58476d1ce4e5b9;
  }

  static bool are_equal(std::string_view a, std::string_view b) {
    if (a.size() != sizeof(uint64_t) || b.size() != sizeof(uint64_t)) return a == b;
    return load<uint64_t>(a.data()) == load<uint64_t>(b.data());
  }

  std::string_view key_of(Row entry) const { return key_of(entry, key_index_); }
  size_t home_of(uint64_t hash) const { return __uint128_t{hash} * cells_.size() >> 64; }
  size_t after(size_t place) const { return place + 1 == cells_.size() ? 0 : place + 1; }

  // Returns the key's hash, and begins to fetch its cell.
  uint64_t announce(std::string_view key) const {
    const uint64_t hash = hash_of(key);
    prefetch(&cells_[home_of(hash)], 0);
    return hash;
  }

  // The first cell from that place on that is empty, or may have the key.
  size_t next_candidate(size_t place, uint64_t hash) const {
    // One test for both, since whether a key is there cannot be predicted.
    while (std::min<uint64_t>(cells_[place], Tag(cells_[place] ^ hash))) place = after(place);
    return place;
  }

  // The cell that has the key, or else the empty one where it belongs.
  size_t place_of(std::string_view key, uint64_t hash, size_t candidate) const {
    while (cells_[candidate] && !are_equal(key_of(entry_in(cells_[candidate])), key)) {
      candidate = next_candidate(after(candidate), hash);
    }
    return candidate;
  }

  void add(Row entry, uint64_t hash, Keep keep) {
    const uint64_t address = reinterpret_cast<uintptr_t>(entry.data());
    if (address >> (64 - kTagBits)) throw std::bad_alloc();
    uint64_t& cell = cells_[place_of(key_of(entry), hash, next_candidate(home_of(hash), hash))];
    if (cell) {
      const uint64_t present = entry_in(cell).number(), number = entry.number();
      if (number == present) return;
      if (keep == Keep::kNeither) {
        throw BadKey{BadKey::kRepeated, std::string(key_of(entry)), {present, number}};
      }
      if ((number < present) != (keep == Keep::kFirst)) return;
    }
    cell = address << kTagBits | Tag(hash);
  }

  const std::shared_ptr<const Store> entries_;
  const uint32_t key_index_;  // Among the ragged columns.
  PageVector<uint64_t> cells_;
};

}  // namespace fleetfeed
