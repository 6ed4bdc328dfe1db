// Rows are taken a tile at a time, and each column copies its values out of the tile in turn.
#include "batch/transpose.h"

namespace fleetfeed {
namespace {

class Transposer {
 public:
  Transposer(const Schema& schema, const PageVector<Row>& rows, size_t real_rows)
      : schema_(schema), count_(rows.size()), rows_(rows.data()), out_(schema, real_rows, count_) {}

  Columns run() && {
    sum_lengths();
    out_.lay_out(schema_);
    for (size_t first = 0; first < count_; first += kTile) {
      copy_tile(first, std::min(kTile, count_ - first));
    }
    reduce_to_buckets();
    return std::move(out_);
  }

 private:
  // A tile has this many rows, so that they stay in the L1 cache while every column reads them.
  static constexpr size_t kTile = 32;
  static constexpr size_t kIdsAtOnce = 4;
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

  void sum_lengths() {
    for (size_t index = 0; index < schema_.ragged_count; ++index) out_.offsets_of(index)[0] = 0;
    for (size_t first = 0; first < count_; first += kTile) {
      const size_t last = std::min(first + kTile, count_);
      for (size_t i = last; i < std::min(last + kTile, count_); ++i) prefetch_start(rows_[i]);
      const auto sum = [&](auto length_of) {
        for (size_t index = 0; index < schema_.ragged_count; ++index) {
          int64_t* const offsets = out_.offsets_of(index);
          prefetch_next_tile(offsets + first);
          int64_t total = offsets[first];
          uint32_t bits = 0;
          for (size_t i = first; i < last; ++i) {
            const uint32_t length = length_of(rows_[i], index);
            offsets[i + 1] = total += length;
            bits |= length;
          }
          if (bits > 1) has_lists_[index] = true;
        }
      };
      if (all_have_length_form(first, last, kLengthsAreOnes)) {
        sum([](Row, size_t) { return 1; });
      } else if (all_have_length_form(first, last, 1)) {
        sum([](Row row, size_t index) { return row.data()[row.lengths_at() + index]; });
      } else {
        sum([](Row row, size_t index) { return row.lengths()[index]; });
      }
    }
  }

  bool all_have_length_form(size_t first, size_t last, unsigned form) const {
    return std::all_of(rows_ + first, rows_ + last,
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
    for (size_t i = 0; i < size; ++i) {
      const Row row = rows_[first + i];
      if (first + kTile + i < count_) prefetch_start(rows_[first + kTile + i]);
      const unsigned id_width = row.form().id_width();
      cursors[i] = {row.data() + row.values_at(schema_), byte_mask(id_width), id_width};
    }
    const bool all_ones = all_have_length_form(first, first + size, kLengthsAreOnes);
    float floats[kTile][kMaxCodedFloats];
    size_t floats_done = 0;
    for (uint32_t index : schema_.stored_order) {
      const Column& column = schema_.columns[index];
      const auto [start, end] = out_.spans[index];
      int64_t* const ids = out_.ids.items.get() + (column.kind == kId ? start : 0);
      const int64_t* offsets =
          column.ragged() ? out_.offsets_of(column.ragged_index) + first : nullptr;
      if (column.kind == kId && (offsets ? all_ones : column.width == 1)) {
        copy_single_ids(cursors, size, ids + (offsets ? *offsets : first));
      } else if (column.kind == kId && offsets && offsets[size] + kIdsAtOnce <= end - start) {
        const auto copy = has_lists_[column.ragged_index] ? copy_ragged_ids : copy_optional_ids;
        copy(cursors, size, offsets, ids);
      } else if (column.kind == kId) {
        copy_column(column, first, size, cursors, ids);
      } else if (column.kind == kFloat && schema_.has_codable_floats) {
        for (size_t i = 0; i < size; ++i) {
          if (floats_done == 0) decode_floats(rows_[first + i], cursors[i], floats[i]);
          std::memcpy(out_.floats.items.get() + start + (first + i) * column.width,
                      floats[i] + floats_done, column.width * sizeof(float));
        }
        floats_done += column.width;
      } else if (column.kind == kFloat) {
        copy_column(column, first, size, cursors, out_.floats.items.get() + start);
      } else {
        copy_column(column, first, size, cursors, out_.text.items.get() + start);
      }
    }
  }

  void decode_floats(Row row, Cursor& cursor, float* out) const {
    const size_t count = schema_.single_counts[kFloat];
    if (!row.form().has_float_codes()) return copy_values(cursor, out, count);
    const FloatCodes codes = row.float_codes(schema_);
    PortableFloatCoder::decode(cursor.at, codes, count, out);
    cursor.at += coded_size(codes);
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
