// Rows are taken a tile at a time, and each column copies its values out of the tile in turn.
#include "batch/transpose.h"

#include <array>

#include "batch/singles_avx2.h"

namespace fleetfeed {
namespace {

class Transposer {
 public:
  Transposer(const Schema& schema, const PageVector<Row>& rows, size_t real_rows)
      : schema_(schema), count_(rows.size()), rows_(rows.data()), out_(schema, real_rows, count_) {}

  Columns run() && {
    for (size_t index = 0; index < schema_.ragged_count; ++index) out_.offsets_of(index)[0] = 0;
    if (!try_singles()) {
      sum_lengths();
      out_.lay_out(schema_);
      for (size_t first = 0; first < count_; first += kTile) {
        copy_tile(first, std::min(kTile, count_ - first));
      }
    }
    reduce_to_buckets();
    return std::move(out_);
  }

 private:
  // A tile has this many rows, so that they stay in the L1 cache while every column reads them.
  static constexpr size_t kTile = 32;
  static constexpr size_t kIdsAtOnce = 4, kFloatsAtOnce = 4;
  static_assert(kIdsAtOnce * sizeof(uint64_t) <= kPadding);

  struct Cursor {
    const uint8_t* at;
    uint64_t id_mask;
    size_t id_width;
  };

  // A tile writes to every column, which is more streams than the hardware prefetcher tracks.
  static void prefetch_next_tile(const int64_t* out) {
    constexpr size_t kBytes = kTile * sizeof *out;
    for (size_t at = kBytes; at < 2 * kBytes; at += 64) prefetch(out, at);
  }

  // Addresses are translated side by side if asked for together. The rows' other lines should
  // follow gradually, since the processor drops the prefetches that it has no room for.
  void prefetch_first_lines(size_t first) const {
    for (size_t i = first; i < std::min(first + kTile, count_); ++i) prefetch(rows_[i].data(), 0);
  }

  void prefetch_row(size_t i) const {
    if (i < count_) prefetch_start(rows_[i]);
  }

#ifdef FLEETFEED_AVX2
  // A column of singles has at most an id a row. Given that much room, it needs no count
  // beforehand, and rows are fetched from memory only once. Returns false on meeting a row that has
  // a list.
  bool try_singles() {
    const Cells cells(schema_);
    if (!has_avx2() || !cells.has_bits() || !schema_.ragged_count || !count_) return false;
    for (size_t i = 0; i < kTile; ++i) prefetch_row(i);
    for (size_t first = 0; first < count_; first += kTile) {
      const size_t size = std::min(kTile, count_ - first);
      const auto has_singles = [](Row row) { return row.form().has_singles(); };
      if (!std::all_of(rows_ + first, rows_ + first + size, has_singles)) return false;
      if (first == 0) out_.lay_out(schema_, [&](const Column&) { return count_; });
      copy_singles(cells, first, size);
    }
    close_gaps();
    return true;
  }

  [[FLEETFEED_AVX2, gnu::flatten]] void copy_singles(const Cells& cells, size_t first,
                                                     size_t size) {
    SinglesTile<kTile> tile;
    Cursor cursors[kTile];
    prefetch_first_lines(first + kTile);
    for (size_t i = 0; i < size; ++i) {
      prefetch_row(first + kTile + i);
      cursors[i].at = tile.read(i, schema_, cells, rows_[first + i]);
    }
    size_t cell = 0;
    for_each_column(kId, [&](const Column& column, size_t start, size_t) {
      int64_t* const ids = out_.ids.items.get() + start;
      if (column.ragged()) {
        int64_t* const offsets = out_.offsets_of(column.ragged_index) + first;
        prefetch_next_tile(offsets);
        prefetch_next_tile(ids + *offsets);
        tile.copy_ragged(size, cell++, offsets, ids);
      } else {
        prefetch_next_tile(ids + first * column.width);
        tile.copy_dense(size, cell, column.width, ids + first * column.width);
        cell += column.width;
      }
    });
    copy_floats(first, size, cursors);
  }

  // Moves the columns of ids together, so that their buffer holds nothing else.
  void close_gaps() {
    int64_t* const ids = out_.ids.items.get();
    size_t used = 0;
    for (size_t index = 0; index < schema_.columns.size(); ++index) {
      const Column& column = schema_.columns[index];
      if (column.kind != kId) continue;
      const auto [start, end] = out_.spans[index];
      const size_t size =
          column.ragged() ? out_.offsets_of(column.ragged_index)[count_] : end - start;
      if (used != start) std::memmove(ids + used, ids + start, size * sizeof *ids);
      out_.spans[index] = {used, used + size};
      used += size;
    }
    out_.ids.size = used;
  }
#else
  bool try_singles() { return false; }
#endif

  void sum_lengths() {
    for (size_t first = 0; first < count_; first += kTile) {
      prefetch_first_lines(first + kTile);
      sum_lengths(first, std::min(kTile, count_ - first));
    }
  }

  void sum_lengths(size_t first, size_t size) {
    const auto sum = [&](auto length_of) {
      for (size_t index = 0; index < schema_.ragged_count; ++index) {
        int64_t* const offsets = out_.offsets_of(index) + first;
        prefetch_next_tile(offsets);
        int64_t total = offsets[0];
        uint32_t bits = 0;
        for (size_t i = 0; i < size; ++i) {
          const uint32_t length = length_of(i, index);
          offsets[i + 1] = total += length;
          bits |= length;
        }
        if (index < kTile) prefetch_row(first + kTile + index);
        if (bits > 1) has_lists_[index] = true;
      }
    };
    if (all_have_length_form(first, size, kLengthsAreOnes))
      return sum([](size_t, size_t) { return 1; });
    const Row* const rows = rows_ + first;
    const uint8_t* starts[kTile];
    for (size_t i = 0; i < size; ++i) starts[i] = rows[i].data() + rows[i].lengths_at();
    if (all_have_length_form(first, size, 1)) {
      return sum([&](size_t i, size_t index) { return starts[i][index]; });
    }
    Lengths lengths[kTile];
    for (size_t i = 0; i < size; ++i) lengths[i] = rows[i].lengths();
    sum([&](size_t i, size_t index) { return lengths[i][index]; });
  }

  bool all_have_length_form(size_t first, size_t size, unsigned form) const {
    return std::all_of(rows_ + first, rows_ + first + size,
                       [=](Row row) { return row.form().length_form() == form; });
  }

  void reduce_to_buckets() {
    for (size_t index = 0; index < schema_.columns.size(); ++index) {
      const uint64_t buckets = schema_.columns[index].buckets;
      if (buckets == 0) continue;
      for (auto [at, end] = out_.spans[index]; at != end; ++at) {
        const uint64_t id = out_.ids.items[at];
        if (id >= buckets) out_.ids.items[at] = id % buckets;
      }
    }
  }

  // Inlining this into `transpose` made batches of short rows about 3% slower.
  [[gnu::noinline]] void copy_tile(size_t first, size_t size) {
    Cursor cursors[kTile];
    prefetch_first_lines(first + kTile);
    for (size_t i = 0; i < size; ++i) {
      const Row row = rows_[first + i];
      prefetch_row(first + kTile + i);
      const unsigned id_width = row.form().id_width();
      cursors[i] = {row.data() + row.values_at(schema_), byte_mask(id_width), id_width};
    }
    copy_ids(first, size, cursors);
    copy_floats(first, size, cursors);
    for_each_column(kText, [&](const Column& column, size_t start, size_t) {
      copy_column(column, first, size, cursors, out_.text.items.get() + start);
    });
  }

  // Calls visit(column, start, end) with each column's part of its buffer.
  template <class Visit>
  void for_each_column(Kind kind, Visit visit) const {
    for (size_t index = 0; index < schema_.columns.size(); ++index) {
      const Column& column = schema_.columns[index];
      if (column.kind == kind) visit(column, out_.spans[index].first, out_.spans[index].second);
    }
  }

  void copy_ids(size_t first, size_t size, Cursor* cursors) {
    const bool all_ones = all_have_length_form(first, size, kLengthsAreOnes);
    for_each_column(kId, [&](const Column& column, size_t start, size_t end) {
      int64_t* const ids = out_.ids.items.get() + start;
      const int64_t* offsets =
          column.ragged() ? out_.offsets_of(column.ragged_index) + first : nullptr;
      if (offsets ? all_ones : column.width == 1) {
        copy_single_ids(cursors, size, ids + (offsets ? *offsets : first));
      } else if (offsets && offsets[size] + kIdsAtOnce <= end - start) {
        const auto copy = has_lists_[column.ragged_index] ? copy_ragged_ids : copy_optional_ids;
        copy(cursors, size, offsets, ids);
      } else {
        copy_column(column, first, size, cursors, ids);
      }
    });
  }

  // Floats that have codes are decoded first, and their rows' cursors make a detour through them.
  void copy_floats(size_t first, size_t size, Cursor* cursors) {
    float decoded[kTile][kMaxCodedFloats + kFloatsAtOnce];
    const uint8_t* ends[kTile];
    const size_t rows_to_decode = schema_.has_codable_floats ? size : 0;
    for (size_t i = 0; i < rows_to_decode; ++i) {
      const Row row = rows_[first + i];
      if (!row.form().has_float_codes()) continue;
      ends[i] = decode_floats(cursors[i].at, row.float_codes(schema_),
                              schema_.single_counts[kFloat], decoded[i]);
      cursors[i].at = reinterpret_cast<const uint8_t*>(decoded[i]);
    }
    for_each_column(kFloat, [&](const Column& column, size_t start, size_t end) {
      float* const floats = out_.floats.items.get() + start;
      if (!column.ragged() && column.width <= kMaxCodedFloats &&
          (first + size) * column.width + kFloatsAtOnce <= end - start) {
        copy_few_floats(cursors, size, column.width, floats + first * column.width);
      } else {
        copy_column(column, first, size, cursors, floats);
      }
    });
    for (size_t i = 0; i < rows_to_decode; ++i) {
      if (rows_[first + i].form().has_float_codes()) cursors[i].at = ends[i];
    }
  }

  // Copying too much is cheaper than a call. Later rows overwrite the surplus.
  static void copy_few_floats(Cursor* __restrict cursors, size_t size, size_t width,
                              float* __restrict out) {
    using Floats = std::array<float, kFloatsAtOnce>;
    for (size_t i = 0; i < size; ++i, out += width) {
      const uint8_t* const at = std::exchange(cursors[i].at, cursors[i].at + width * sizeof(float));
      for (size_t k = 0; k < kMaxCodedFloats && k < width; k += kFloatsAtOnce) {
        store(out + k, load<Floats>(at + k * sizeof(float)));
      }
    }
  }

  static void copy_single_ids(Cursor* __restrict cursors, size_t size, int64_t* __restrict out) {
    prefetch_next_tile(out);
    for (size_t i = 0; i < size; ++i) {
      out[i] = load<uint64_t>(cursors[i].at) & cursors[i].id_mask;
      cursors[i].at += cursors[i].id_width;
    }
  }

  // Lengths are unpredictable, and copying too much is cheaper than a branch that guesses wrong.
  // Later rows overwrite the surplus, so the column must have room for it.
  static void copy_ragged_ids(Cursor* __restrict cursors, size_t size, const int64_t* offsets,
                              int64_t* __restrict out) {
    for (size_t i = 0; i < size; ++i) {
      auto [at, mask, width] = cursors[i];
      int64_t *next = out + offsets[i], *const end = out + offsets[i + 1];
      cursors[i].at += (end - next) * width;
      do {
        for (size_t k = 0; k < kIdsAtOnce; ++k, at += width) *next++ = load<uint64_t>(at) & mask;
      } while (next < end);
    }
  }

  // The same for rows with one id or none.
  static void copy_optional_ids(Cursor* __restrict cursors, size_t size, const int64_t* offsets,
                                int64_t* __restrict out) {
    prefetch_next_tile(out + *offsets);
    for (size_t i = 0; i < size; ++i) {
      out[offsets[i]] = load<uint64_t>(cursors[i].at) & cursors[i].id_mask;
      cursors[i].at += (offsets[i + 1] - offsets[i]) * cursors[i].id_width;
    }
  }

  template <class T>
  void copy_column(const Column& column, size_t first, size_t size, Cursor* cursors, T* out) const {
    if (column.ragged()) {
      const int64_t* offsets = out_.offsets_of(column.ragged_index) + first;
      for (size_t i = 0; i < size; ++i) {
        copy_values(cursors[i], out + offsets[i], offsets[i + 1] - offsets[i]);
      }
    } else {
      for (size_t i = 0; i < size; ++i) {
        copy_values(cursors[i], out + (first + i) * column.width, column.width);
      }
    }
  }

  static void copy_values(Cursor& cursor, int64_t* out, size_t count) {
    auto [at, mask, width] = cursor;
    for (size_t i = 0; i < count; ++i, at += width) out[i] = load<uint64_t>(at) & mask;
    cursor.at = at;
  }

  template <class T>
  static void copy_values(Cursor& cursor, T* out, size_t count) {
    std::memcpy(out, cursor.at, count * sizeof(T));
    cursor.at += count * sizeof(T);
  }

  const Schema& schema_;
  const size_t count_;
  const Row* rows_;
  Columns out_;
  // By ragged column, whether any row has more than one value.
  std::vector<bool> has_lists_ = std::vector<bool>(schema_.ragged_count);
};

// The bytes of a row whose dense columns are zero and whose ragged ones are empty.
std::vector<uint8_t> blank_row(const Schema& schema) {
  size_t size = kHeaderSize + schema.ragged_count;
  for (const Column& column : schema.columns) size += size_t{column.width} * sizeof(float);
  std::vector<uint8_t> bytes(size + kPadding);
  bytes[kFormAt] = RowForm(sizeof(float), kLengthsAreBits, false).byte;
  return bytes;
}

Columns transpose_padded(const Schema& schema, PageVector<Row> rows, size_t blank_rows) {
  const size_t real_rows = rows.size();
  const std::vector<uint8_t> blank = blank_rows ? blank_row(schema) : std::vector<uint8_t>();
  Room::take((real_rows + blank_rows) * sizeof(Row));
  rows.resize(real_rows + blank_rows, Row(blank.data()));
  return Transposer(schema, rows, real_rows).run();
}

Columns transpose_groups(const Schema& schema, const PageVector<Row>& groups, size_t blank_groups) {
  PageVector<Row> members;
  std::vector<int64_t> offsets{0};
  for (size_t i = 0; i < groups.size(); ++i) {
    if (i + kPrefetchRows < groups.size()) prefetch_start(groups[i + kPrefetchRows]);
    for_each_member(schema, groups[i], [&](Row member) { members.push_back(member); });
    offsets.push_back(members.size());
  }
  for (size_t i = 0; i < blank_groups; ++i) offsets.push_back(offsets.back() + 1);
  Columns columns = transpose_padded(*schema.members, std::move(members), blank_groups);
  columns.group_offsets = std::move(offsets);
  return columns;
}

}  // namespace

Columns transpose(const Schema& schema, const std::vector<RowRange>& ranges, size_t least_rows) {
  PageVector<Row> rows = gather_rows(schema, ranges);
  const size_t blanks = least_rows - std::min(least_rows, rows.size());
  if (schema.members) return transpose_groups(schema, rows, blanks);
  return transpose_padded(schema, std::move(rows), blanks);
}

}  // namespace fleetfeed
