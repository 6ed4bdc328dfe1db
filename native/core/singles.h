// The ids of rows whose lengths are all 0 or 1, as most rows of a click log are. Each id that such
// a row can have is a cell, in stored order, and kernels read all cells with no branch on the
// lengths.
#pragma once

#include "core/row.h"

namespace fleetfeed {

// A bit for each cell that has an id. It is signed so that shifting a row of ones never ends them.
using FilledCells = int64_t;
constexpr size_t kMaxOptionalCells = 64;

class Cells {
 public:
  explicit Cells(const Schema& schema)
      : schema_(schema),
        has_bits_(schema.has_id_bitmap && schema.single_counts[kId] <= kMaxOptionalCells) {
    if (!has_bits_) return;
    unsigned cell = 0;
    for (const Column& column : schema.columns) {
      if (column.kind != kId) continue;
      if (column.ragged()) {
        const unsigned shift = cell - column.ragged_index;
        if (runs_.empty() || runs_.back().shift != shift) runs_.push_back({0, shift});
        runs_.back().columns |= uint64_t{1} << column.ragged_index;
      }
      cell += std::max(1u, column.width);
    }
  }

  // Whether `filled` takes every row that has_singles. Otherwise all its lengths must be 1.
  bool has_bits() const { return has_bits_; }

  bool can_read(Row row) const {
    return has_bits_ ? row.form().has_singles() : row.form().length_form() == kLengthsAreOnes;
  }

  // The bits after the last cell are set.
  FilledCells filled(Row row) const {
    if (!has_bits_) return -1;
    const uint64_t empty_columns = ~row.id_bitmap(schema_);
    uint64_t empty_cells = 0;
    for (const Run& run : runs_) empty_cells |= (empty_columns & run.columns) << run.shift;
    return ~empty_cells;
  }

 private:
  // Ragged columns with no dense ids between them.
  struct Run {
    uint64_t columns;
    unsigned shift;  // From a column's ragged index to its cell.
  };

  const Schema& schema_;
  const bool has_bits_;
  std::vector<Run> runs_;
};

#ifdef FLEETFEED_AVX2

constexpr unsigned kNarrowId = 4;  // Four ids of up to this width fit in half a vector.

// Spreads the ids of one width over four cells, of which any may be empty.
class IdSpreader {
 public:
  constexpr IdSpreader(unsigned width) {
    for (unsigned filled = 0; filled < 16; ++filled) {
      Step& step = steps_[filled];
      for (unsigned byte = 0; byte < 32; ++byte) {
        if (byte == 16 && width > kNarrowId) step.second_at = step.size;
        const bool is_stored = filled >> byte / 8 & 1 && byte % 8 < width;
        step.shuffle[byte] = is_stored ? step.size++ - step.second_at : -1;
      }
    }
  }

  // Returns four cells, of which the empty ones are 0, and moves `at` past their ids.
  template <bool kMayBeWide = true>
  [[FLEETFEED_AVX2]] __m256i next(const uint8_t*& at, size_t filled) const {
    const Step& step = steps_[filled];
    const __m128i first = load<__m128i>(at);
    const __m256i bytes = kMayBeWide ? _mm256_set_m128i(load<__m128i>(at + step.second_at), first)
                                     : _mm256_broadcastsi128_si256(first);
    at += step.size;
    return _mm256_shuffle_epi8(bytes, load_vector(step.shuffle));
  }

 private:
  struct alignas(64) Step {
    int8_t shuffle[32] = {};
    size_t second_at = 0;  // Where the bytes for the last two cells are read.
    size_t size = 0;
  };

  Step steps_[16];
};

inline const IdSpreader& spreader_of(RowForm form) {
  static constexpr IdSpreader kByWidth[] = {1, 2, 3, 4, 5, 6, 7, 8};
  return kByWidth[form.id_width() - 1];
}

#endif

}  // namespace fleetfeed
