// Which rank a row belongs to after a shuffle.
#pragma once

#include <optional>
#include <string>

#include "fields.h"
#include "order.h"

namespace fleetfeed {

struct InvalidKey : InvalidRows {
  using InvalidRows::InvalidRows;
};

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

inline uint32_t destination(const Schema& schema, KeyColumn key, Row row, uint64_t position,
                            uint32_t world_size) {
  return (key ? key_hash(schema, row, *key) : position) % world_size;
}

}  // namespace fleetfeed
