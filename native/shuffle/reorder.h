// Shuffles within one process, which reorder the index of a store and copy no row.
#pragma once

#include <optional>

#include "core/sort.h"
#include "shuffle/permutation.h"

namespace fleetfeed {

// Calls visit(i, position) for each row i. The position is that of the row's instance number, or,
// without piece starts, that of its place: `first_place` + i.
template <class Visit>
void for_each_position(const Store& store, const Permutation& permutation,
                       const std::optional<PieceStarts>& piece_starts, Visit visit,
                       uint64_t first_place = 0) {
  constexpr size_t kGroupSize = Permutation::kGroupSize;
  const PageVector<Row>& rows = store.rows;
  uint64_t group[kGroupSize];
  InterruptPoller poller;
  for (size_t first = 0; first < rows.size(); first += kGroupSize) {
    const size_t last = std::min(first + kGroupSize, rows.size());
    if (piece_starts) {
      const size_t ahead = std::min(last + kGroupSize, rows.size());
      for (size_t i = last; i < ahead; ++i) prefetch(rows[i].data(), 0);
      store.instance_numbers(&rows[first], last - first, *piece_starts, group);
    } else {
      std::iota(group, group + (last - first), first_place + first);
    }
    permutation.apply(group, last - first);
    for (size_t i = first; i < last; ++i) visit(i, group[i - first]);
    poller.advance(kGroupSize);
  }
}

// When an index was given as many rows as it has entries, no gap also means no repeat.
inline void require_no_gap(const PageVector<Row>& rows) {
  for (Row row : rows) {
    if (!row.data()) throw InvalidRows("an instance is missing, and another came twice");
  }
}

inline PageVector<Row> by_distinct_keys(PageVector<KeyedRow>& entries) {
  sort_by_key(entries);
  PageVector<Row> rows(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i && entries[i].key == entries[i - 1].key) throw InvalidRows("an instance came twice");
    rows[i] = entries[i].row;
  }
  return rows;
}

// The same rows in order of position, where they have only some of the permutation's numbers.
inline Store sort_by_position(const Store& store, const Permutation& permutation,
                              const PieceStarts& piece_starts) {
  PageVector<KeyedRow> entries(store.rows.size());
  for_each_position(store, permutation, piece_starts,
                    [&](size_t i, uint64_t position) { entries[i] = {position, store.rows[i]}; });
  return {store.schema, store.storage, by_distinct_keys(entries)};
}

// The same rows in order of position. No sort is needed where every position has a row.
inline Store permute(const Store& store, const Permutation& permutation,
                     const std::optional<PieceStarts>& piece_starts) {
  if (permutation.size() != store.rows.size()) {
    if (!piece_starts) throw std::invalid_argument("the permutation does not fit");
    return sort_by_position(store, permutation, *piece_starts);
  }
  Store result{store.schema, store.storage, PageVector<Row>(store.rows.size())};
  for_each_position(store, permutation, piece_starts,
                    [&](size_t i, uint64_t position) { result.rows[position] = store.rows[i]; });
  require_no_gap(result.rows);
  return result;
}

}  // namespace fleetfeed
