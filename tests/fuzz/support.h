// What the fuzzers share.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "batch/transpose.h"
#include "shuffle/inbox.h"
#include "shuffle/merge.h"

#define REQUIRE(condition) \
  ((condition) ? void() : (std::fprintf(stderr, "failed: %s\n", #condition), std::abort()))

namespace fleetfeed {

inline std::shared_ptr<const Schema> draw_schema(FuzzedDataProvider& input) {
  std::vector<Column> columns(input.ConsumeIntegralInRange(1, 4));
  for (Column& column : columns) {
    column.kind = Kind(input.ConsumeIntegralInRange<int>(kId, kText));
    column.width = column.kind == kText ? 0 : input.ConsumeIntegralInRange(0, 5);
    column.unit = column.kind == kText || column.width ? 0 : input.ConsumeIntegralInRange(0, 2);
    if (column.kind == kText && input.ConsumeBool()) {
      column.strings = input.ConsumeIntegralInRange(0, 2);
    }
  }
  return std::make_shared<Schema>(std::move(columns));
}

inline KeyColumn draw_key(FuzzedDataProvider& input, const Schema& schema) {
  if (!input.ConsumeBool()) return {};
  return input.ConsumeIntegralInRange<uint32_t>(0, schema.columns.size() - 1);
}

// Appends a row with a plausible number and size, since few raw bytes get past those two.
inline void draw_row(FuzzedDataProvider& input, uint64_t rows, std::vector<uint8_t>& stream) {
  const size_t start = stream.size(), size = kHeaderSize + input.ConsumeIntegralInRange(0, 40);
  stream.resize(start + size);
  store<uint64_t>(&stream[start], input.ConsumeIntegralInRange<uint64_t>(0, 2 * rows));
  input.ConsumeData(&stream[start + kFormAt], size - kFormAt);
  if (input.ConsumeBool()) {
    stream[start + kSizeAt] = size;
  } else {
    store<uint32_t>(&stream[start + kLongSizeAt], size);
  }
}

template <class T>
std::string bytes_of(const Buffer<T>& buffer) {
  return {reinterpret_cast<const char*>(buffer.items.get()), buffer.size * sizeof(T)};
}

// Reads every byte of the store's batch.
inline std::string batch_of(const Store& store) {
  const Columns columns =
      transpose(*store.schema, {{std::make_shared<Store>(store), 0, store.rows.size()}}, 0);
  return bytes_of(columns.ids) + bytes_of(columns.floats) + bytes_of(columns.text) +
         bytes_of(columns.offsets);
}

}  // namespace fleetfeed
