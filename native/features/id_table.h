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

  explicit IdTable(size_t expected_ids = 0);

  size_t size() const;

  // Adds each amount, which must be positive, to the number of its id. Without amounts, it adds 1.
  void add(const int64_t* ids, size_t count, const int64_t* amounts = nullptr);

  // An unknown id's number is 0.
  void look_up(const int64_t* ids, size_t count, int64_t* numbers) const;

  // Visits the entries whose number is `least` or more, in no order.
  void for_each_part(uint64_t least, const VisitPart& visit) const;

 private:
  // A table takes half the memory until an id or a number needs more than 32 bits.
  using Narrow = IdBuckets<uint32_t>;
  using Wide = IdBuckets<uint64_t>;

  void make_room();
  template <class Buckets>
  void move_to(size_t entries);

  // Ids that arrive in the order of another table with the same hash would form one long cluster.
  const uint64_t salt_;
  std::variant<Narrow, Wide> buckets_;
};

}  // namespace fleetfeed
