// Tells one body of data from another. Saved states hold the result, so it never changes: it is
// made of instance numbers and values, and owes nothing to how rows are packed or dealt.
#pragma once

#include "core/fields.h"
#include "core/store.h"
#include "core/xxh64.h"

namespace fleetfeed {

class Checksum {
 public:
  explicit Checksum(const Schema& schema) : schema_(schema) {
    const uint64_t* counts = schema.single_counts;
    if (counts[kText] || counts[kId] + counts[kFloat] > kMostKeys) return;
    for (uint32_t index : schema.stored_order) {
      for (uint32_t i = 0; i < std::max(1u, schema.columns[index].width); ++i)
        single_keys_.push_back(key(index, i));
    }
  }

  // The parts of several ranks add up, modulo 2^64.
  uint64_t of(const Store& store, const Numbering& numbering, const Checkpoint& checkpoint) const {
    InterruptPoller poller(checkpoint);
    uint64_t total = 0;
    for (size_t place = 0; place < store.rows.size(); ++place) {
      if (place + kPrefetchRows < store.rows.size())
        prefetch_start(store.rows[place + kPrefetchRows]);
      const Row row = store.rows[place];
      const uint64_t sum =
          row.length_width() || single_keys_.empty() ? sum_any(row) : sum_singles(row);
      total += xxh64(&sum, sizeof sum, numbering(row));
      poller.advance(1);
    }
    return total;
  }

 private:
  static constexpr size_t kMostKeys = 1 << 16;

  static uint64_t key(uint64_t column, uint64_t place) {
    return column * 0xc2b2ae3d27d4eb4f + (place + 1) * 0x9e3779b97f4a7c15;
  }

  static uint64_t mix(uint64_t x) { return x *= 0xbf58476d1ce4e5b9, x ^ x >> 32; }

  uint64_t sum_any(Row row) const {
    uint64_t sum = 0;
    for_each_field(schema_, row, [&](uint32_t index, Field field) {
      if (schema_.columns[index].kind == kText) {
        sum += xxh64(field.at, field.count, key(index, -1));
      } else {
        // A float counts by its bits, like an id of four bytes.
        for (size_t i = 0; i < field.count; ++i) sum += mix(field.id(i) + key(index, i));
      }
      return true;
    });
    return sum;
  }

  // The same, for a row whose lengths are all 1.
  uint64_t sum_singles(Row row) const {
    const uint32_t id_count = schema_.single_counts[kId];
    const Field ids{row.data() + kHeaderSize, id_count, row.id_width()};
    const uint8_t* const floats = ids.at + ids.size();
    uint64_t sum = 0;
    for (size_t i = 0; i < id_count; ++i) sum += mix(ids.id(i) + single_keys_[i]);
    for (size_t i = id_count; i < single_keys_.size(); ++i) {
      sum += mix(load<uint32_t>(floats + (i - id_count) * sizeof(float)) + single_keys_[i]);
    }
    return sum;
  }

  const Schema& schema_;
  std::vector<uint64_t> single_keys_;  // In stored order; empty where the fast path does not apply.
};

}  // namespace fleetfeed
