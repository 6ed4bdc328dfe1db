// Which rank a row belongs to after a shuffle.
#pragma once

#include <optional>
#include <string>

#include "core/fields.h"
#include "shuffle/permutation.h"

namespace fleetfeed {

// XXH64 of a text column's bytes, or of the eight little-endian bytes of a column's one id.
inline uint64_t key_hash(const Schema& schema, Row row, uint32_t column) {
  const Kind kind = schema.columns.at(column).kind;
  const Field key = find_field(schema, row, column);
  if (kind == kText) return xxh64(key.at, key.count, 0);
  if (kind != kId || key.count != 1) {
    throw InvalidKey("an instance has " + std::to_string(key.count) + " values in place of one id");
  }
  const uint64_t id = key.id(0);
  return xxh64(&id, sizeof id, 0);
}

// By the hash of a key column if there is one, and otherwise by position.
using KeyColumn = std::optional<uint32_t>;

struct Destination {
  uint32_t rank;
  uint64_t index;  // Among that rank's rows. It means nothing with a key.
};

struct Router {
  Permutation permutation;
  uint32_t world_size;
  KeyColumn key;

  // For up to Permutation::kGroupSize rows. `number_of` gives a row's number among all instances.
  template <class NumberOf>
  void route(const Schema& schema, const Row* rows, size_t count, const NumberOf& number_of,
             Destination* destinations) const {
    uint64_t lots[Permutation::kGroupSize];
    if (key) {
      for (size_t i = 0; i < count; ++i) lots[i] = key_hash(schema, rows[i], *key);
    } else {
      for (size_t i = 0; i < count; ++i) lots[i] = number_of(rows[i]);
      permutation.apply(lots, count);
    }
    for (size_t i = 0; i < count; ++i) {
      // On many processors a division of 64 bits costs more than the permutation.
      const uint64_t index = lots[i] >> 32 ? lots[i] / world_size : uint32_t(lots[i]) / world_size;
      destinations[i] = {uint32_t(lots[i] - index * world_size), index};
    }
  }
};

}  // namespace fleetfeed
