// A hash table from ids to positive numbers: their counts, or their indices in a vocabulary.
#pragma once

#include <functional>
#include <variant>

#include "features/id_buckets.h"

namespace fleetfeed {

class IdTable {
 public:
  // Some entries: their ids, their numbers, and how many they are.
  using VisitPart = std::function<void(const int64_t*, const int64_t*, size_t)>;

  // Is called when the table cannot take an id, and must `grow` or `clear` it.
  using MakeRoom = std::function<void()>;

  explicit IdTable(size_t expected_ids = 0, bool is_wide = false,
                   const WatchMemory& watch = nullptr);

  // The memory of a table that has grown from nothing to so many ids.
  static size_t memory_for(size_t ids, bool is_wide);

  size_t size() const;
  bool is_wide() const { return std::holds_alternative<Wide>(buckets_); }
  size_t memory() const {
    return entries() * (is_wide() ? Wide::kEntryBytes : Narrow::kEntryBytes);
  }

  // Adds each amount, which must be positive, to the number of its id. Without amounts, it adds 1.
  void add(const int64_t* ids, size_t count, const int64_t* amounts = nullptr,
           const MakeRoom& make_room = nullptr);

  // Doubles its memory. For a moment it has both the old and the new.
  void grow();
  // Makes room within the memory that it has, by forgetting all ids.
  void clear();

  // An unknown id's number is 0.
  void look_up(const int64_t* ids, size_t count, int64_t* numbers) const;

  // Visits the entries whose number is `least` or more, in no order.
  void for_each_part(uint64_t least, const VisitPart& visit, Section section = {}) const;

 private:
  // A table takes half the memory until an id or a number needs more than 32 bits.
  using Narrow = IdBuckets<uint32_t>;
  using Wide = IdBuckets<uint64_t>;

  size_t entries() const;
  bool is_too_narrow() const;
  template <class Buckets>
  void move_to(size_t entries);

  // Ids that arrive in the order of another table with the same hash would form one long cluster.
  const uint64_t salt_;
  std::variant<Narrow, Wide> buckets_;
};

}  // namespace fleetfeed
