// The checksum is a sum of hashes, so that the order of the rows does not matter.
#include "shuffle/checksum.h"

#include "core/fields.h"
#include "core/xxh64.h"

namespace fleetfeed {

namespace {

// Each value is hashed with a salt for its column and index, so that swapping two values shows.
uint64_t salt(uint64_t column, uint64_t index) {
  return column * 0xc2b2ae3d27d4eb4f + (index + 1) * 0x9e3779b97f4a7c15;
}

uint64_t mix(uint64_t value) {
  const uint64_t product = value * 0xbf58476d1ce4e5b9;
  return product ^ product >> 32;
}

uint64_t sum_values(const Schema& schema, Row row) {
  uint64_t sum = 0;
  for_each_field(schema, row, [&](uint32_t column, Field field) {
    const Kind kind = schema.columns[column].kind;
    if (kind == kText) {
      sum += xxh64(field.at, field.count, salt(column, -1));
    } else if (kind == kId) {
      for (size_t i = 0; i < field.count; ++i) sum += mix(field.id(i) + salt(column, i));
    } else {
      for (size_t i = 0; i < field.count; ++i) sum += mix(field.float_bits(i) + salt(column, i));
    }
    return true;
  });
  return sum;
}

// The salts of a row whose lengths are all 1, or none if that row has text or too many values.
std::vector<uint64_t> salts_of_singles(const Schema& schema) {
  const uint64_t* counts = schema.single_counts;
  if (counts[kText] || counts[kId] + counts[kFloat] > 1 << 16) return {};
  std::vector<uint64_t> salts;
  for (uint32_t column : schema.stored_order) {
    const uint32_t count = std::max(1u, schema.columns[column].width);
    for (uint32_t i = 0; i < count; ++i) salts.push_back(salt(column, i));
  }
  return salts;
}

// The fast path of sum_values for a row whose lengths are all 1.
uint64_t sum_singles(const Schema& schema, Row row, const std::vector<uint64_t>& salts) {
  const Field ids{row.data() + row.lengths_at(), uint32_t(schema.single_counts[kId]),
                  row.form().id_width()};
  const uint8_t* const floats = ids.at + ids.size();
  uint64_t sum = 0;
  for (size_t i = 0; i < ids.count; ++i) sum += mix(ids.id(i) + salts[i]);
  for (size_t i = ids.count; i < salts.size(); ++i) {
    sum += mix(load<uint32_t>(floats + (i - ids.count) * sizeof(float)) + salts[i]);
  }
  return sum;
}

template <class NumberAt>
uint64_t sum_rows(const Store& store, NumberAt number_at) {
  const Schema& schema = *store.schema;
  const std::vector<uint64_t> salts = salts_of_singles(schema);
  InterruptPoller poller;
  uint64_t total = 0;
  for (size_t i = 0; i < store.rows.size(); ++i) {
    if (i + kPrefetchRows < store.rows.size()) prefetch_start(store.rows[i + kPrefetchRows]);
    const Row row = store.rows[i];
    const bool has_singles = row.form().length_form() == kLengthsAreOnes &&
                             !row.form().has_float_codes() && !salts.empty();
    const uint64_t sum = has_singles ? sum_singles(schema, row, salts) : sum_values(schema, row);
    total += xxh64(&sum, sizeof sum, number_at(i));
    poller.advance(1);
  }
  return total;
}

}  // namespace

uint64_t checksum(const Store& store, const PieceStarts& piece_starts) {
  return sum_rows(store,
                  [&](size_t i) { return store.instance_number(store.rows[i], piece_starts); });
}

uint64_t checksum_in_order(const Store& store, uint64_t first_place) {
  return sum_rows(store, [=](size_t i) { return first_place + i; });
}

}  // namespace fleetfeed
