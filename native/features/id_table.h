// A hash table from ids to positive numbers: their counts, or their indices in a vocabulary.
#pragma once

#include <algorithm>
#include <random>
#include <utility>

#include "core/bytes.h"
#include "core/pages.h"

namespace fleetfeed {

class IdTable {
 public:
  struct Entry {
    uint64_t id, number;  // The number 0 marks a free entry, so that every id can be a key.
  };

  explicit IdTable(size_t expected_ids = 0) { resize(entries_for(expected_ids)); }

  size_t size() const { return size_; }

  // Adds amount_of(i), which must be positive, to the number of ids[i].
  template <class AmountOf>
  void add(const int64_t* ids, size_t count, AmountOf amount_of) {
    for (size_t i = 0; i < count; ++i) {
      if (i + kAhead < count) __builtin_prefetch(&entries_[home_of(ids[i + kAhead])]);
      Entry& entry = entries_[place_of(ids[i])];
      size_ += entry.number == 0;
      entry = {uint64_t(ids[i]), entry.number + amount_of(i)};
      if (entries_for(size_) > entries_.size()) resize(2 * entries_.size());
    }
  }

  // An unknown id's number is 0.
  void look_up(const int64_t* ids, size_t count, int64_t* numbers) const {
    for (size_t i = 0; i < count; ++i) {
      if (i + kAhead < count) __builtin_prefetch(&entries_[home_of(ids[i + kAhead])]);
      numbers[i] = entries_[place_of(ids[i])].number;
    }
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const Entry& entry : entries_) {
      if (entry.number) visit(entry);
    }
  }

 private:
  static constexpr size_t kAhead = 16;

  // A second probe is a branch that guesses wrong, so a table that fits in a cache is kept sparse.
  static size_t entries_for(size_t ids) {
    return std::max(2 * ids, std::min<size_t>(8 * ids, 8192));
  }

  size_t home_of(uint64_t id) const {
    const auto product = __uint128_t{id ^ salt_} * 0x9e3779b97f4a7c15;
    return (uint64_t(product >> 64) ^ uint64_t(product)) * 0xd6e8feb86659fd93 >> shift_;
  }

  // Where the id is, or else where it belongs.
  size_t place_of(uint64_t id) const {
    size_t place = home_of(id);
    while (entries_[place].id != id && entries_[place].number) {
      place = (place + 1) & (entries_.size() - 1);
    }
    return place;
  }

  void resize(size_t least_entries) {
    const unsigned bits = bit_width(std::max<size_t>(least_entries, 16) - 1);
    const PageVector<Entry> old = std::exchange(entries_, PageVector<Entry>(size_t{1} << bits));
    shift_ = 64 - bits;
    for (const Entry& entry : old) {
      if (entry.number) entries_[place_of(entry.id)] = entry;
    }
  }

  // Ids that arrive in the order of another table with the same hash would form one long cluster.
  const uint64_t salt_ = uint64_t{std::random_device()()} * 0x100000001;
  PageVector<Entry> entries_;
  size_t size_ = 0;
  unsigned shift_ = 0;
};

}  // namespace fleetfeed
