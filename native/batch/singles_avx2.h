// Transposes the ids of a tile of rows whose lengths are all 0 or 1, four at a time.
#pragma once

#include "core/singles.h"

#ifdef FLEETFEED_AVX2
namespace fleetfeed {

// By which of four rows have an id.
struct FourRows {
  alignas(32) int64_t ends[16][4] = {};    // How many ids there are up to each row's end.
  alignas(32) int32_t filled[16][8] = {};  // The permutation that puts those ids first.

  constexpr FourRows() {
    for (unsigned rows = 0; rows < 16; ++rows) {
      for (unsigned row = 0, count = 0; row < 4; ++row) {
        filled[rows][2 * count] = 2 * row;
        filled[rows][2 * count + 1] = 2 * row + 1;
        ends[rows][row] = count += rows >> row & 1;
      }
    }
  }
};
inline constexpr FourRows kFourRows;

template <size_t kRows>
class SinglesTile {
 public:
  // The schema's cells must have bits.
  SinglesTile(const Schema& schema, const Row* rows) : rows_(rows) {
    for (size_t i = 0; i < kRows; ++i) bitmaps_[i] = rows[i].id_bitmap(schema);
  }

  // Writes the offsets that follow `offsets[0]`.
  [[FLEETFEED_AVX2]] void sum_lengths(size_t ragged_index, int64_t* __restrict offsets) const {
    __m256i total = _mm256_set1_epi64x(offsets[0]);
    for (size_t i = 0; i < kRows; i += 4) {
      const int64_t* const ends = kFourRows.ends[have_ids(i, ragged_index)];
      store_lanes(offsets + i + 1, _mm256_add_epi64(total, load_lanes(ends)));
      total = _mm256_add_epi64(total, _mm256_set1_epi64x(ends[3]));
    }
  }

  // Reads a row's ids for the functions below, and returns where they end.
  [[FLEETFEED_AVX2]] const uint8_t* spread(size_t row, const uint8_t* at, FilledCells filled,
                                           size_t cells) {
    const IdSpreader& spreader = spreader_of(rows_[row].form());
    uint64_t left = filled & bit_mask(cells);
    for (size_t cell = 0; cell < cells; cell += 4, left >>= 4) {
      store_lanes(&cells_[row][cell], spreader.next(at, left & 15));
    }
    return at;
  }

  void copy_dense(size_t cell, size_t width, int64_t* __restrict out) const {
    for (size_t k = 0; k < width; ++k) {
      for (size_t i = 0; i < kRows; ++i) out[i * width + k] = cells_[i][cell + k];
    }
  }

  // `spare` is the room after these ids, for those of later tiles.
  [[FLEETFEED_AVX2]] void copy_ragged(size_t cell, size_t ragged_index, size_t spare,
                                      int64_t* __restrict out) const {
    if (spare < 4) {
      for (size_t i = 0; i < kRows; ++i) {
        if (bitmaps_[i] >> ragged_index & 1) *out++ = cells_[i][cell];
      }
      return;
    }
    for (size_t i = 0; i < kRows; i += 4) {
      const unsigned rows = have_ids(i, ragged_index);
      const __m256i ids = _mm256_set_m128i(two_rows(i + 2, cell), two_rows(i, cell));
      store_lanes(out, _mm256_permutevar8x32_epi32(ids, load_lanes(kFourRows.filled[rows])));
      out += _mm_popcnt_u32(rows);
    }
  }

 private:
  __m128i two_rows(size_t first, size_t cell) const {
    return _mm_unpacklo_epi64(load<__m128i>(&cells_[first][cell]),
                              load<__m128i>(&cells_[first + 1][cell]));
  }

  // A bit for each of four rows.
  [[FLEETFEED_AVX2]] unsigned have_ids(size_t first, size_t ragged_index) const {
    const __m256i signs =
        _mm256_sllv_epi64(load_lanes(bitmaps_ + first), _mm256_set1_epi64x(63 - ragged_index));
    return _mm256_movemask_pd(_mm256_castsi256_pd(signs));
  }

  const Row* const rows_;
  alignas(32) uint64_t bitmaps_[kRows];
  // The spare cells keep the rows out of each other's sets of the cache.
  alignas(64) int64_t cells_[kRows][kMaxOptionalCells + 8];
};

}  // namespace fleetfeed
#endif
