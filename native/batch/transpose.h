// Turns rows into a batch: one buffer for each kind of value, holding column after column.
#pragma once

#include "core/store.h"

namespace fleetfeed {

template <class T>
struct Buffer {
  std::unique_ptr<T[]> items;
  size_t size = 0;

  // Unlike a vector's, the items are not zeroed first.
  void allocate(size_t count) { *this = {std::unique_ptr<T[]>(new T[count]), count}; }
};

struct Columns {
  Buffer<int64_t> ids;
  Buffer<float> floats;
  Buffer<uint8_t> text;
  Buffer<int64_t> offsets;                       // Each ragged column has rows + 1, starting at 0.
  std::vector<std::pair<size_t, size_t>> spans;  // Each column's part of its buffer.
};

// Blank rows follow those of the ranges, to make up `least_rows`.
Columns transpose(const Schema& schema, const std::vector<RowRange>& ranges, size_t least_rows);

}  // namespace fleetfeed
