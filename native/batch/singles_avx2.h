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
  // Reads the ids of the tile's row `i`, and returns where they end. The cells must have bits.
  [[FLEETFEED_AVX2]] const uint8_t* read(size_t i, const Schema& schema, const Cells& cells,
                                         Row row) {
    const size_t count = schema.single_counts[kId];
    const IdSpreader& spreader = spreader_of(row.form());
    const uint8_t* at = row.data() + row.values_at(schema);
    uint64_t filled = filled_[i] = cells.filled(row) & bit_mask(count);
    for (size_t cell = 0; cell < count; cell += 4, filled >>= 4) {
      store_vector(&cells_[i][cell], spreader.next(at, filled & 15));
    }
    return at;
  }

  void copy_dense(size_t rows, size_t cell, size_t width, int64_t* __restrict ids) const {
    for (size_t k = 0; k < width; ++k) {
      for (size_t i = 0; i < rows; ++i) ids[i * width + k] = cells_[i][cell + k];
    }
  }

  // Writes the offsets that follow `offsets[0]`, and the ids that they point to. There must be room
  // for an id of every row.
  [[FLEETFEED_AVX2]] void copy_ragged(size_t rows, size_t cell, int64_t* __restrict offsets,
                                      int64_t* __restrict ids) const {
    const __m256i to_sign = _mm256_set1_epi64x(63 - cell);
    int64_t count = offsets[0];
    __m256i counts = _mm256_set1_epi64x(count);
    size_t i = 0;
    for (; i + 4 <= rows; i += 4) {
      const __m256i signs = _mm256_sllv_epi64(load_vector(filled_ + i), to_sign);
      const unsigned filled = _mm256_movemask_pd(_mm256_castsi256_pd(signs));
      const __m256i four = _mm256_set_m128i(two_rows(i + 2, cell), two_rows(i, cell));
      store_vector(ids + count,
                   _mm256_permutevar8x32_epi32(four, load_vector(kFourRows.filled[filled])));
      const int64_t* const ends = kFourRows.ends[filled];
      store_vector(offsets + i + 1, _mm256_add_epi64(counts, load_vector(ends)));
      counts = _mm256_add_epi64(counts, _mm256_set1_epi64x(ends[3]));
      count += ends[3];
    }
    for (; i < rows; ++i) {
      ids[count] = cells_[i][cell];
      offsets[i + 1] = count += filled_[i] >> cell & 1;
    }
  }

 private:
  __m128i two_rows(size_t first, size_t cell) const {
    return _mm_unpacklo_epi64(load<__m128i>(&cells_[first][cell]),
                              load<__m128i>(&cells_[first + 1][cell]));
  }

  alignas(32) uint64_t filled_[kRows];
  // The spare cells keep the rows out of each other's sets of the cache.
  alignas(64) int64_t cells_[kRows][kMaxOptionalCells + 8];
};

}  // namespace fleetfeed
#endif
