// A row taken apart, for kernels that read single values or build rows from other rows' parts.
#pragma once

#include <string_view>

#include "core/row.h"

namespace fleetfeed {

// One column's values in one instance, in a packed row or in a parser's buffer.
struct Field {
  const uint8_t* at = nullptr;
  uint32_t count = 0;
  uint32_t value_size = sizeof(uint64_t);  // 0 for floats that have codes.
  FloatCodes codes = 0;

  uint64_t id(size_t i) const {
    return load<uint64_t>(at + i * value_size) & byte_mask(value_size);
  }
  uint32_t float_bits(size_t i) const {
    if (value_size) return load<uint32_t>(at + i * sizeof(float));
    return decode_float(at + coded_size(codes & bit_mask(2 * i)), codes >> 2 * i & 3);
  }
  float real(size_t i) const {
    const uint32_t bits = float_bits(i);
    return load<float>(&bits);
  }
  std::string_view text() const { return {reinterpret_cast<const char*>(at), count}; }
  size_t size() const { return value_size ? size_t{count} * value_size : coded_size(codes); }
};

using Fields = std::vector<Field>;  // By column.

// Calls visit(column index, field) in stored order, until it returns false.
template <class Visit>
void for_each_field(const Schema& schema, Row row, Visit visit) {
  const bool has_codes = row.form().has_float_codes();
  const uint32_t value_size[] = {row.form().id_width(), has_codes ? 0 : kValueSize[kFloat], 1};
  const Lengths lengths = row.lengths();
  FloatCodes codes = has_codes ? row.float_codes(schema) : 0;
  const uint8_t* at = row.data() + row.values_at(schema);
  for (uint32_t index : schema.stored_order) {
    const Column& column = schema.columns[index];
    Field field{at, lengths.count(column), value_size[column.kind]};
    if (field.value_size == 0) {
      field.codes = codes & bit_mask(2 * field.count);
      codes = codes >> field.count >> field.count;  // One shift cannot be by all 64 bits.
    }
    if (!visit(index, field)) return;
    at += field.size();
  }
}

inline void split(const Schema& schema, Row row, Fields& fields) {
  fields.resize(schema.columns.size());
  for_each_field(schema, row, [&](uint32_t index, Field field) {
    fields[index] = field;
    return true;
  });
}

inline Field find_field(const Schema& schema, Row row, uint32_t wanted) {
  Field found;
  if (schema.columns[wanted].kind == kText) {
    // Text is stored last, so it is quicker to walk back from the end of the row.
    found = {row.data() + row.size(), 0, 1};
    for (auto index = schema.stored_order.rbegin();; ++index) {
      found.count = row.lengths().count(schema.columns[*index]);
      found.at -= found.count;
      if (*index == wanted) return found;
    }
  }
  for_each_field(schema, row, [&](uint32_t index, Field field) {
    found = field;
    return index != wanted;
  });
  return found;
}

// Paddle's test for a float that counts as zero.
inline bool is_negligible(float value) { return value > -1e-6 && value < 1e-6; }

}  // namespace fleetfeed
