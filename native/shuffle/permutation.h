// The shuffle order. Users' checkpoints depend on every bit of it: docs/order.md is its
// specification, and a different order must be a new algorithm beside this one.
#pragma once

#include "core/row.h"
#include "core/simd.h"
#include "core/xxh64.h"

namespace fleetfeed {

enum class Purpose : uint64_t {
  kGlobalShuffle = 0,
  kLocalShuffle = 1,
  kSlotsShuffle = 2,
  kSelection = 3
};

// A keyed bijection of 0..size-1: a Feistel network on a grid that barely covers the range, so that
// few numbers land outside it and have to go through again.
class Permutation {
 public:
  // Numbers are best mapped this many at a time, so that their multiplications overlap.
  static constexpr size_t kGroupSize = 32;

  Permutation(uint64_t size, uint64_t seed, uint64_t epoch, Purpose purpose) : size_(size) {
    if (size > uint64_t{1} << 62) throw std::invalid_argument("too many instances to permute");
    // A network on a smaller grid is measurably biased.
    const uint64_t cells = std::max<uint64_t>(size, 1024);
    column_bits_ = bit_width(cells - 1) / 2;
    grid_rows_ = ((cells - 1) >> column_bits_) + 1;
    for (uint64_t round = 0; round < kRounds; ++round) {
      const uint64_t words[] = {seed, epoch, size, uint64_t(purpose), round};
      keys_[round] = xxh64(words, sizeof words, 0);
    }
  }

  // No shuffle: rank after rank gets an equal run of the numbers, in their order.
  static Permutation in_runs(uint64_t size, uint32_t world_size) {
    if (world_size == 0) throw std::invalid_argument("there are no ranks");
    Permutation order(size, 0, 0, Purpose::kGlobalShuffle);
    order.runs_ = world_size;
    return order;
  }

  uint64_t size() const { return size_; }

  void require_in_range(uint64_t number) const {
    if (number >= size_) throw InvalidRows("an instance number is out of range");
  }

  // Replaces each number by its position.
  void apply(uint64_t* numbers, size_t count) const {
    for (size_t i = 0; i < count; ++i) require_in_range(numbers[i]);
    if (runs_) return deal_runs(numbers, count);
    scramble_fastest(numbers, count);
    for (size_t i = 0; i < count; ++i) {
      while (numbers[i] >= size_) scramble(numbers + i, 1);
    }
  }

 private:
  static constexpr size_t kRounds = 8;
  static constexpr uint64_t kFirstFactor = 0xbf58476d1ce4e5b9, kSecondFactor = 0x94d049bb133111eb;

  // A position's rank is its remainder, so the first ranks get the spare numbers.
  void deal_runs(uint64_t* numbers, size_t count) const {
    const uint64_t length = size_ / runs_, spare = size_ % runs_;
    for (size_t i = 0; i < count; ++i) {
      const uint64_t number = numbers[i];
      const bool is_in_long_run = number < spare * (length + 1);
      const uint64_t rank = is_in_long_run ? number / (length + 1) : (number - spare) / length;
      numbers[i] = rank + runs_ * (number - rank * length - std::min(rank, spare));
    }
  }

  static uint64_t hash32(uint64_t half, uint64_t key) {
    const uint64_t x = (half ^ key) * kFirstFactor;
    return (x ^ x >> 32) * kSecondFactor >> 32;
  }

  [[gnu::always_inline]] void scramble(uint64_t* __restrict cells, size_t count) const {
    const uint64_t column_mask = (uint64_t{1} << column_bits_) - 1;
    for (size_t round = 0; round < kRounds; round += 2) {
      for (size_t i = 0; i < count; ++i) {
        uint64_t row = cells[i] >> column_bits_, column = cells[i] & column_mask;
        row += hash32(column, keys_[round]) * grid_rows_ >> 32;
        row = std::min(row, row - grid_rows_);  // The difference wraps unless row is too large.
        column = (column + hash32(row, keys_[round + 1])) & column_mask;
        cells[i] = row << column_bits_ | column;
      }
    }
  }

  void scramble_fastest(uint64_t* cells, size_t count) const {
#ifdef FLEETFEED_AVX2
    if (count == kGroupSize && has_avx512()) return scramble_group_avx512(cells);
    if (count == kGroupSize && has_avx2()) return scramble_group_avx2(cells);
#endif
    scramble(cells, count);
  }

#ifdef FLEETFEED_AVX2
  // AVX-512 multiplies whole words, so the compiler can vectorise the plain code.
  [[FLEETFEED_AVX512]] void scramble_group_avx512(uint64_t* __restrict cells) const {
    scramble(cells, kGroupSize);
  }

  // Four values of 32 bits, each in a lane of 64 whose upper half may hold anything.
  using Lanes = uint64_t __attribute__((vector_size(32)));

  [[FLEETFEED_AVX2]] static Lanes times(Lanes values, uint32_t factor) {
    return Lanes(_mm256_mul_epu32(__m256i(values), _mm256_set1_epi64x(factor)));
  }

  // The same hash by long multiplication, since AVX2 multiplies only factors of 32 bits.
  [[FLEETFEED_AVX2]] static Lanes hash32(Lanes half, uint64_t key) {
    const Lanes keyed = half ^ key, low = times(keyed, uint32_t(kFirstFactor));
    const Lanes high = (low >> 32) + times(keyed, kFirstFactor >> 32) + (key >> 32) * kFirstFactor;
    return (times(low ^ high, uint32_t(kSecondFactor)) >> 32) +
           times(low ^ high, kSecondFactor >> 32) + times(high, uint32_t(kSecondFactor));
  }

  [[FLEETFEED_AVX2]] void scramble_group_avx2(uint64_t* cells) const {
    constexpr size_t kVectors = kGroupSize / 4;
    const uint64_t column_mask = (uint64_t{1} << column_bits_) - 1;
    Lanes rows[kVectors], columns[kVectors];
    std::memcpy(columns, cells, sizeof columns);
    for (size_t i = 0; i < kVectors; ++i) {
      rows[i] = columns[i] >> column_bits_;
      columns[i] &= column_mask;
    }
    for (size_t round = 0; round < kRounds; round += 2) {
      for (size_t i = 0; i < kVectors; ++i) {
        const Lanes row = rows[i] + (times(hash32(columns[i], keys_[round]), grid_rows_) >> 32);
        rows[i] = Lanes(_mm256_min_epu32(__m256i(row), __m256i(row - grid_rows_)));
      }
      for (size_t i = 0; i < kVectors; ++i) {
        columns[i] = (columns[i] + hash32(rows[i], keys_[round + 1])) & column_mask;
      }
    }
    for (size_t i = 0; i < kVectors; ++i) columns[i] |= rows[i] << column_bits_;
    std::memcpy(cells, columns, sizeof columns);
  }
#endif

  uint64_t size_, grid_rows_, keys_[kRounds];
  unsigned column_bits_;
  uint32_t runs_ = 0;
};

}  // namespace fleetfeed
