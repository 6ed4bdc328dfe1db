// Sorts rows by a 64-bit key, in steps short enough for Ctrl-C.
#pragma once

#include "core/store.h"

namespace fleetfeed {

struct KeyedRow {
  uint64_t key;
  Row row;
};

// A bucket sort on the keys' top bits, which is fast where keys are spread evenly over their range,
// as hashes and positions are. Equal keys come in any order.
inline void sort_by_key(PageVector<KeyedRow>& entries) {
  uint64_t key_bits = 0;
  for (const KeyedRow& entry : entries) key_bits |= entry.key;
  const unsigned bucket_bits = std::min(bit_width(entries.size() / 64) + 1, 16u);
  const unsigned shift = std::max(bit_width(key_bits), bucket_bits) - bucket_bits;
  std::vector<size_t> next((size_t{1} << bucket_bits) + 1);
  for (const KeyedRow& entry : entries) ++next[(entry.key >> shift) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());

  PageVector<KeyedRow> sorted(entries.size());
  InterruptPoller poller;
  for (const KeyedRow& entry : entries) {
    sorted[next[entry.key >> shift]++] = entry;
    poller.advance(1);
  }
  size_t first = 0;
  for (size_t last : next) {
    std::sort(sorted.begin() + first, sorted.begin() + last,
              [](const KeyedRow& a, const KeyedRow& b) { return a.key < b.key; });
    poller.advance(last - first);
    first = last;
  }
  entries = std::move(sorted);
}

}  // namespace fleetfeed
