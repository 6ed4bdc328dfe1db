// Finds rows by their keys. Such a row is an entry: its last column is a text, which is its key.
#pragma once

#include <algorithm>

#include "core/store.h"
#include "shuffle/join_keys.h"

namespace fleetfeed {

// What becomes of two entries with one key. If their numbers are equal too, either will do.
enum class Keep { kNeither, kFirst, kLast };

// Each cell has an entry, and in an array of its own a byte of the key's hash. That array is small
// enough for the cache, and tells of most keys that they are not there.
class JoinTable {
 public:
  // Each step is done for so many keys before the next, so that their cache misses overlap.
  static constexpr size_t kAtOnce = 128;
  static constexpr size_t kCellsPerEntry = 2, kBytesPerCell = sizeof(Row) + 1;

  // The rising `breaks` divide the numbers into runs. Only within a run can one entry be kept.
  JoinTable(std::shared_ptr<const Store> entries, Keep keep, std::vector<uint64_t> breaks = {})
      : entries_(std::move(entries)),
        breaks_(std::move(breaks)),
        key_index_(key_index_of(schema())),
        groups_(entries_->rows.size() * kCellsPerEntry / kGroup + 1),
        cells_(groups_.size() * kGroup) {
    const PageVector<Row>& rows = entries_->rows;
    InterruptPoller poller;
    for (size_t first = 0; first < rows.size(); first += kAtOnce, poller.advance(kAtOnce)) {
      const size_t count = std::min(kAtOnce, rows.size() - first);
      uint64_t hashes[kAtOnce];
      for (size_t i = 0; i < count; ++i) {
        hashes[i] = announce(key_of(rows[first + i]));
        prefetch(&cells_[home_of(hashes[i]) * kGroup], 0);
      }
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

  // For up to kAtOnce keys. One that is not there gets the row `absent`.
  void find(const std::string_view* keys, size_t count, Row absent, Row* found) const {
    uint64_t hashes[kAtOnce];
    for (size_t i = 0; i < count; ++i) hashes[i] = announce(keys[i]);
    // Whether a key is there cannot be predicted, so those that may be are listed with no branch.
    size_t listed[kAtOnce], guesses[kAtOnce], candidates = 0;
    for (size_t i = 0; i < count; ++i) {
      const size_t home = home_of(hashes[i]);
      const uint64_t likely = matches(groups_[home], hashes[i]) | (groups_[home] & kLastCell);
      listed[candidates] = i;
      guesses[candidates] = home * kGroup + first_of(likely | kLastCell);
      candidates += likely != 0;
      found[i] = absent;
    }
    for (size_t n = 0; n < candidates; ++n) prefetch(&cells_[guesses[n]], 0);
    for (size_t n = 0; n < candidates; ++n) {
      const uint8_t* const entry = cells_[guesses[n]].data();
      prefetch(entry, kSizeAt), prefetch(entry, 40);
    }
    for (size_t n = 0; n < candidates; ++n) {
      const size_t i = listed[n];
      Row entry = cells_[guesses[n]];
      if (!are_equal(key_of(entry), keys[i])) entry = cells_[place_of(keys[i], hashes[i])];
      if (entry.data()) found[i] = entry;
    }
  }

  // One entry for each key. None is copied.
  Store distinct() const {
    Store kept = part(*entries_, 0, 0);
    for (const Row entry : cells_) {
      if (entry.data()) kept.storage.bytes += kept.rows.emplace_back(entry).size();
    }
    return kept;
  }

 private:
  // A word has the bytes of a group of cells, which fill from the first. A byte's high bit says
  // that its cell is taken. A key lies in the first group from its home on that had room.
  static constexpr size_t kGroup = sizeof(uint64_t);
  static constexpr uint64_t kEachByte = 0x0101010101010101, kTaken = 0x80 * kEachByte;
  static constexpr uint64_t kLastCell = uint64_t{1} << 63;

  static uint64_t tag_of(uint64_t hash) { return (hash & 0x7f) | 0x80; }
  static size_t first_of(uint64_t high_bits) { return __builtin_ctzll(high_bits) / 8; }

  // The high bits of the cells that may have the key. Now and then it has one too many.
  static uint64_t matches(uint64_t group, uint64_t hash) {
    const uint64_t differences = group ^ tag_of(hash) * kEachByte;
    return (differences - kEachByte) & ~differences & kTaken;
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
  size_t home_of(uint64_t hash) const { return __uint128_t{hash} * groups_.size() >> 64; }

  // Returns the key's hash, and begins to fetch its group.
  uint64_t announce(std::string_view key) const {
    const uint64_t hash = hash_of(key);
    prefetch(&groups_[home_of(hash)], 0);
    return hash;
  }

  // The cell that has the key, or else the empty one where it belongs.
  size_t place_of(std::string_view key, uint64_t hash) const {
    for (size_t group = home_of(hash);; group = group + 1 == groups_.size() ? 0 : group + 1) {
      for (uint64_t left = matches(groups_[group], hash); left; left &= left - 1) {
        const size_t place = group * kGroup + first_of(left);
        if (are_equal(key_of(cells_[place]), key)) return place;
      }
      if (const uint64_t free = ~groups_[group] & kTaken) return group * kGroup + first_of(free);
    }
  }

  size_t run_of(Row entry) const {
    return std::upper_bound(breaks_.begin(), breaks_.end(), entry.number()) - breaks_.begin();
  }

  void add(Row entry, uint64_t hash, Keep keep) {
    const size_t place = place_of(key_of(entry), hash);
    if (const Row present = cells_[place]; present.data()) {
      if (entry.number() == present.number()) return;
      if (keep == Keep::kNeither || run_of(entry) != run_of(present)) {
        const std::string key(key_of(entry));
        throw BadKey{BadKey::kRepeated, key, {present.number(), entry.number()}};
      }
      if ((entry.number() < present.number()) != (keep == Keep::kFirst)) return;
    }
    groups_[place / kGroup] |= tag_of(hash) << place % kGroup * 8;
    cells_[place] = entry;
  }

  const std::shared_ptr<const Store> entries_;
  const std::vector<uint64_t> breaks_;
  const uint32_t key_index_;  // Among the ragged columns.
  PageVector<uint64_t> groups_;
  PageVector<Row> cells_;
};

}  // namespace fleetfeed
