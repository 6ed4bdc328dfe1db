// Shuffles within one process, which reorder the index of a store and copy no row.
#pragma once

#include "core/sort.h"
#include "shuffle/permutation.h"

namespace fleetfeed {

// Calls visit(i, position of number_of(i)) for i in 0..count-1.
template <class NumberOf, class Visit>
void for_each_position(const Permutation& permutation, size_t count, NumberOf number_of,
                       Visit visit, const Checkpoint& checkpoint) {
  uint64_t group[Permutation::kGroupSize];
  InterruptPoller poller(checkpoint);
  for (size_t first = 0; first < count; first += Permutation::kGroupSize) {
    poller.advance(Permutation::kGroupSize);
    const size_t size = std::min(Permutation::kGroupSize, count - first);
    for (size_t i = 0; i < size; ++i) group[i] = number_of(first + i);
    permutation.apply(group, size);
    for (size_t i = 0; i < size; ++i) visit(first + i, group[i]);
  }
}

inline auto numbers_of(const Store& store, const Numbering& numbering) {
  return [&store, &numbering](size_t i) {
    const size_t ahead = i + Permutation::kGroupSize;
    if (ahead < store.rows.size()) prefetch_header(store.rows[ahead]);
    return numbering(store.rows[i]);
  };
}

// With as many rows placed as there are places, no gap also means no repeat.
inline void require_no_gap(const PageVector<Row>& rows) {
  for (Row row : rows) {
    if (!row.data()) throw InvalidRows("an instance is missing, and another came twice");
  }
}

// The same rows in permuted order: of their numbers, or without a numbering of their present
// places.
inline Store permute(const Store& store, const Permutation& permutation, const Numbering* numbering,
                     const Checkpoint& checkpoint) {
  const size_t count = store.rows.size();
  if (permutation.size() != count) throw std::invalid_argument("the permutation does not fit");
  Store result{store.schema, store.storage, PageVector<Row>(count)};
  const auto place = [&](size_t i, uint64_t position) { result.rows[position] = store.rows[i]; };
  if (numbering) {
    for_each_position(permutation, count, numbers_of(store, *numbering), place, checkpoint);
  } else {
    for_each_position(permutation, count, [](size_t i) { return i; }, place, checkpoint);
  }
  require_no_gap(result.rows);
  return result;
}

// The same for rows that hold only some of the permutation's numbers.
inline Store sort_by_position(const Store& store, const Permutation& permutation,
                              const Numbering& numbering, const Checkpoint& checkpoint) {
  PageVector<KeyedRow> entries(store.rows.size());
  const auto note = [&](size_t i, uint64_t position) { entries[i] = {position, store.rows[i]}; };
  for_each_position(permutation, entries.size(), numbers_of(store, numbering), note, checkpoint);
  sort_by_key(entries, checkpoint);
  Store result{store.schema, store.storage, PageVector<Row>(entries.size())};
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i && entries[i].key == entries[i - 1].key) throw InvalidRows("an instance came twice");
    result.rows[i] = entries[i].row;
  }
  return result;
}

// For each row, one drawn from a uniform sample of `pool` rows, all of which are used equally
// often.
inline Store draw_donors(const Store& store, uint64_t seed, uint64_t pool,
                         const Checkpoint& checkpoint) {
  const size_t count = store.rows.size();
  if (pool == 0) throw std::invalid_argument("the pool is empty");
  const auto drawn = [&](uint64_t draw) {
    return Permutation(count, seed, draw, Purpose::kSlotsShuffle);
  };
  const Store candidates = permute(store, drawn(0), nullptr, checkpoint);
  Store donors{store.schema, store.storage, PageVector<Row>(count)};
  for_each_position(
      drawn(1), count, [](size_t i) { return i; },
      [&](size_t i, uint64_t position) { donors.rows[i] = candidates.rows[position % pool]; },
      checkpoint);
  return donors;
}

}  // namespace fleetfeed
