// Turns rows into a batch: one buffer for each kind of value, holding column after column.
#pragma once

#include "batch/room.h"
#include "batch/spare_blocks.h"
#include "core/store.h"

namespace fleetfeed {

template <class T>
struct Buffer {
  struct GiveBack {
    size_t bytes;
    void operator()(T* items) const { SpareBlocks::of_process().give_back({items, bytes}); }
  };
  using Items = std::unique_ptr<T[], GiveBack>;

  Items items;
  size_t size = 0;

  // Unlike a vector's, the items are not zeroed first.
  void allocate(size_t count) {
    if (count > PTRDIFF_MAX / sizeof(T)) throw std::bad_alloc();
    Room::take(count * sizeof(T));
    const auto [start, bytes] = SpareBlocks::of_process().take(count * sizeof(T));
    *this = {Items(static_cast<T*>(start), {bytes}), count};
  }
};

struct Columns {
  size_t real_rows, rows;  // Without and with the blank ones.
  Buffer<int64_t> ids;
  Buffer<float> floats;
  Buffer<uint8_t> text;
  Buffer<int64_t> offsets;                       // Each ragged column has rows + 1, starting at 0.
  std::vector<std::pair<size_t, size_t>> spans;  // Each column's part of its buffer.
  std::vector<int64_t> group_offsets;            // Empty unless the rows are grouped.

  Columns(const Schema& schema, size_t real_rows, size_t rows) : real_rows(real_rows), rows(rows) {
    offsets.allocate(schema.ragged_count * (rows + 1));
  }

  int64_t* offsets_of(size_t ragged_index) const {
    return offsets.items.get() + ragged_index * (rows + 1);
  }

  // Makes room for the values, once the offsets are known.
  void lay_out(const Schema& schema) {
    lay_out(schema, [&](const Column& column) { return offsets_of(column.ragged_index)[rows]; });
  }

  // The same with room_of(column) values for each ragged column.
  template <class RoomOf>
  void lay_out(const Schema& schema, RoomOf room_of) {
    size_t sizes[3] = {};  // By kind.
    spans.clear();
    for (const Column& column : schema.columns) {
      size_t& size = sizes[column.kind];
      const size_t start = size;
      size += column.ragged() ? room_of(column) : column.width * rows;
      spans.emplace_back(start, size);
    }
    Room::expect(sizes[kId] * sizeof(int64_t) + sizes[kFloat] * sizeof(float) + sizes[kText]);
    ids.allocate(sizes[kId]);
    floats.allocate(sizes[kFloat]);
    text.allocate(sizes[kText]);
  }
};

// Blank rows follow those of the ranges, to make up `least_rows`. Groups give their members, and a
// blank group has one blank row.
Columns transpose(const Schema& schema, const std::vector<RowRange>& ranges, size_t least_rows);

}  // namespace fleetfeed
