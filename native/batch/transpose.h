// Turns rows into a batch: one buffer for each kind of value, holding column after column.
#pragma once

#include "core/store.h"

namespace fleetfeed {

template <class T>
struct Buffer {
  std::unique_ptr<T[]> items;
  size_t size = 0;

  void allocate() { items.reset(new T[size]); }
};

struct Columns {
  Buffer<int64_t> ids;
  Buffer<float> floats;
  Buffer<uint8_t> text;
  Buffer<int64_t> offsets;                       // [ragged column][rows + 1], each from 0
  std::vector<std::pair<size_t, size_t>> spans;  // Each column's part of its buffer.
};

// Blank rows follow those of the ranges, to make up `least_rows`.
Columns transpose(const Schema& schema, const std::vector<RowRange>& ranges, size_t least_rows);

}  // namespace fleetfeed
