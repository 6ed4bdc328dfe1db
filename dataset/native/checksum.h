// Tells one body of data from another. Saved states hold the result, so it never changes: it is
// made of instance numbers and values, and owes nothing to how rows are packed or dealt.
#pragma once

#include "fields.h"
#include "order.h"

namespace fleetfeed {

// The parts of several ranks add up, modulo 2^64.
inline uint64_t checksum(const Store& store, const Numbering& numbering,
                         const Checkpoint& checkpoint) {
  constexpr uint64_t kColumnStep = 0xc2b2ae3d27d4eb4f, kValueStep = 0x9e3779b97f4a7c15;
  const auto mix = [](uint64_t x) { return x *= 0xbf58476d1ce4e5b9, x ^ x >> 32; };
  const Schema& schema = *store.schema;
  Pacer pacer(checkpoint);
  uint64_t total = 0;
  for (size_t place = 0; place < store.rows.size(); ++place) {
    if (place + kPrefetchRows < store.rows.size())
      prefetch_start(store.rows[place + kPrefetchRows]);
    const Row row = store.rows[place];
    const uint64_t id_mask = byte_mask(row.id_width());
    uint64_t sum = 0;
    for_each_field(schema, row, [&](uint32_t index, Field field) {
      const Kind kind = schema.columns[index].kind;
      uint64_t key = index * kColumnStep;
      if (kind == kText) return sum += xxh64(field.at, field.count, key), true;
      const uint64_t mask = kind == kId ? id_mask : byte_mask(sizeof(float));
      for (const uint8_t *at = field.at, *end = at + field.size(); at != end;
           at += field.value_size) {
        sum += mix((load<uint64_t>(at) & mask) + (key += kValueStep));
      }
      return true;
    });
    total += xxh64(&sum, sizeof sum, numbering(row));
    pacer.count(1);
  }
  return total;
}

}  // namespace fleetfeed
