// Which rank a row belongs to after a shuffle.
#pragma once

#include <optional>
#include <string>

#include "core/fields.h"
#include "core/strings.h"
#include "shuffle/permutation.h"

namespace fleetfeed {

// Added to the index of the logkey's column, this stands for the search id in it.
constexpr uint32_t kSearchIdOf = 1u << 31;

inline void require_one(size_t count, const char* what) {
  if (count == 1) return;
  throw InvalidKey("an instance has " + std::to_string(count) + " values in place of one" + what);
}

inline Field single_value(const Schema& schema, Row row, uint32_t column) {
  const Field field = find_field(schema, row, column);
  require_one(field.count, schema.columns[column].kind == kId ? " id" : "");
  return field;
}

// A string is the key that it would be in a hashed slot.
inline uint64_t key_id(const Schema& schema, Row row, uint32_t column) {
  const Column& declared = schema.columns.at(column & ~kSearchIdOf);
  if (declared.strings) {
    const std::string_view text = find_field(schema, row, column & ~kSearchIdOf).text();
    require_one(strings_in(text), " string");
    return xxh64(text.data(), text.size() - 1, 0);
  }
  const Kind kind = declared.kind;
  if (kind != (column & kSearchIdOf ? kText : kId)) throw InvalidKey("the key is not an id");
  if (kind == kId) return single_value(schema, row, column).id(0);
  const std::string_view logkey = find_field(schema, row, column & ~kSearchIdOf).text();
  uint64_t id = 0;
  for (size_t i = 16; i < std::min<size_t>(32, logkey.size()); ++i) {
    id = id << 4 | ((logkey[i] & 15) + 9 * (logkey[i] >> 6));  // The parser has checked the digit.
  }
  return id;
}

// XXH64 of the bytes of a line's field, or of the eight little-endian bytes of an id.
inline uint64_t key_hash(const Schema& schema, Row row, uint32_t column) {
  if (column < schema.columns.size() && schema.columns[column].is_line_field()) {
    const Field key = find_field(schema, row, column);
    return xxh64(key.at, key.count, 0);
  }
  const uint64_t id = key_id(schema, row, column);
  return xxh64(&id, sizeof id, 0);
}

// For a message.
inline std::string key_text(const Schema& schema, Row row, uint32_t column) {
  if (column & kSearchIdOf) return std::to_string(key_id(schema, row, column));
  const Field field = find_field(schema, row, column);
  if (schema.columns[column].kind == kId) return std::to_string(int64_t(field.id(0)));
  return std::string(field.text().substr(0, field.count - !schema.columns[column].is_line_field()));
}

// Rows are routed by the hash of this column if there is one, and otherwise by their positions.
using KeyColumn = std::optional<uint32_t>;

struct Destination {
  uint32_t rank;
  uint64_t index;  // The row's index in that rank's shard, or 0 if it is routed by a key.
};

struct Router {
  Permutation permutation;
  uint32_t world_size;
  KeyColumn key;

  // Routes up to Permutation::kGroupSize rows. `number_of` gives a row's instance number.
  template <class NumberOf>
  void route(const Schema& schema, const Row* rows, size_t count, NumberOf number_of,
             Destination* destinations) const {
    uint64_t positions[Permutation::kGroupSize];
    if (key) {
      for (size_t i = 0; i < count; ++i) positions[i] = key_hash(schema, rows[i], *key);
    } else {
      for (size_t i = 0; i < count; ++i) positions[i] = number_of(rows[i]);
      permutation.apply(positions, count);
    }
    // A multiplication stands for the slow division wherever that is exact: below 2^32.
    const __uint128_t inverse = __uint128_t{UINT64_MAX / world_size} + 1;
    for (size_t i = 0; i < count; ++i) {
      const uint64_t position = positions[i];
      const uint64_t index = position >> 32 ? position / world_size : position * inverse >> 64;
      destinations[i] = {uint32_t(position - index * world_size), key ? 0 : index};
    }
  }
};

}  // namespace fleetfeed
