// What is known of one column's values. Nothing is rounded, so their order makes no difference.
#pragma once

#include <array>
#include <cmath>
#include <limits>

#include "features/id_table.h"

namespace fleetfeed {

// Counts values by their bits as doubles, less as many low bits as keep the cells few.
class Histogram {
 public:
  static constexpr size_t kMostCells = 4096;
  static constexpr unsigned kMostDroppedBits = 45;  // 7 bits of the fraction always stay.
  static constexpr size_t kAtOnce = 512;  // A table is fastest with many values in one call.

  unsigned dropped_bits() const { return dropped_bits_; }
  const IdTable& cells() const { return *cells_; }

  // Without counts, each value counts once.
  void add(const int64_t* bits, size_t size, const int64_t* counts = nullptr) {
    put(bits, size, counts);
    while (cells_->size() > kMostCells && dropped_bits_ < kMostDroppedBits) {
      drop_bits(dropped_bits_ + 1);
    }
  }

  void drop_bits(unsigned least) {
    dropped_bits_ = std::clamp(least, dropped_bits_, kMostDroppedBits);
    const auto finer = std::exchange(cells_, std::make_unique<IdTable>(cells_->size()));
    finer->for_each_part(1, [&](const int64_t* cells, const int64_t* counts, size_t size) {
      put(cells, size, counts);
    });
  }

 private:
  void put(const int64_t* bits, size_t size, const int64_t* counts) {
    int64_t cells[kAtOnce];
    for (size_t first = 0; first < size; first += kAtOnce) {
      const size_t part = std::min(kAtOnce, size - first);
      for (size_t i = 0; i < part; ++i) cells[i] = bits[first + i] & ~uint64_t{0} << dropped_bits_;
      cells_->add(cells, part, counts ? counts + first : nullptr);
    }
  }

  std::unique_ptr<IdTable> cells_ = std::make_unique<IdTable>();
  unsigned dropped_bits_ = 0;
};

// Of int64s or of floats. NaN is no value, and an infinity counts in all but the sums.
template <class T>
class Summary {
 public:
  // Of the integers that the values are multiples of 2^exponent by. A square has two halves.
  struct Sums {
    __int128_t values;
    __uint128_t squares_low, squares_high;
  };
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  static constexpr int kLeastExponent = kIsFloat ? -149 : 0;

  uint64_t count = 0;
  T least = 0, greatest = 0;
  std::array<Sums, kIsFloat ? 254 : 1> sums{};  // By exponent, from the least.
  Histogram histogram;

  // Adds every `step`th value from `first` on.
  void add(const T* values, size_t size, size_t first, size_t step) {
    for (size_t i = first; i < size;) {
      int64_t bits[Histogram::kAtOnce];
      size_t gathered = 0;
      for (; i < size && gathered < Histogram::kAtOnce; i += step) {
        if (values[i] != values[i]) continue;
        // Which of two zeros is least would depend on the order.
        const T value = values[i] == 0 ? 0 : values[i];
        const double wide = value;
        bits[gathered++] = load<int64_t>(&wide);
        add_to_totals(value);
      }
      histogram.add(bits, gathered);
    }
  }

 private:
  void add_to_totals(T value) {
    least = count ? std::min(least, value) : value;
    greatest = count++ ? std::max(greatest, value) : value;
    if constexpr (kIsFloat) {
      if (std::isinf(value)) return;
      const uint32_t bits = load<uint32_t>(reinterpret_cast<const uint8_t*>(&value));
      const uint32_t exponent = bits >> 23 & 255;
      const int64_t multiple = (bits & 0x7fffff) | (exponent != 0) << 23;
      add_to(sums[std::max(exponent, 1u) - 1], value < 0 ? -multiple : multiple);
    } else {
      add_to(sums[0], value);
    }
  }

  static void add_to(Sums& sums, int64_t multiple) {
    const __uint128_t square = __int128_t{multiple} * multiple;
    sums.values += multiple;
    sums.squares_low += uint64_t(square);
    sums.squares_high += square >> 64;
  }
};

}  // namespace fleetfeed
