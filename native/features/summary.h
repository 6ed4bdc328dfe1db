// What is known of one column's values. Nothing is rounded, so their order makes no difference.
#pragma once

#include <array>
#include <cmath>
#include <stdexcept>
#include <string>
#include <string_view>

#include "features/histogram.h"

namespace fleetfeed {

// Of int64s or of floats. NaN is no value, and an infinity counts in all but the sums.
template <class T>
class Summary {
 public:
  // Of the integers that the values are multiples of 2^exponent by. A square has two halves.
  struct Sums {
    __uint128_t values, squares_low, squares_high;  // The first is in two's complement.
  };
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  static constexpr int kLeastExponent = kIsFloat ? -149 : 0;

  std::array<Sums, kIsFloat ? 254 : 1> sums{};  // By exponent, from the least.
  Histogram<T> histogram;

  // With rising ranges, it only counts the values from some first to its last, and sums none.
  Summary(std::vector<T> firsts, std::vector<T> lasts)
      : firsts_(std::move(firsts)), lasts_(std::move(lasts)) {
    if (firsts_.size() != lasts_.size()) throw std::invalid_argument("a range has no end");
  }

  size_t memory() const {
    return sizeof *this + histogram.memory() + 2 * firsts_.size() * sizeof(T);
  }

  // Adds every `step`th value from `first` on.
  void add(const T* values, size_t size, size_t first, size_t step) {
    for (size_t i = first; i < size;) {
      // Gathered first, so that their cache misses overlap and no branch depends on a missing one.
      T gathered[kAtOnce];
      size_t count = 0;
      for (size_t seen = 0; i < size && seen < kAtOnce; i += step, ++seen) {
        gathered[count] = values[i] + 0;  // Which of two zeros is least would depend on the order.
        count += values[i] == values[i];
      }
      if (firsts_.empty()) {
        for (size_t j = 0; j < count; ++j) add_to_sums(gathered[j]);
      } else {
        count = keep_those_in_ranges(gathered, count);
      }
      for (size_t j = 0; j < count; ++j) histogram.add({gathered[j], gathered[j], 1});
    }
  }

  // For another trainer to merge: a header, the sums that are not zero, and the cells.
  std::string packed() const {
    std::vector<PackedSums> used;
    for (size_t i = 0; i < sums.size(); ++i) {
      if (sums[i].squares_low || sums[i].squares_high) used.push_back({i, sums[i]});
    }
    const std::vector<Cell> cells = histogram.cells();
    const Header header{histogram.coarseness(), uint32_t(used.size())};
    std::string bytes(packed_size(used.size(), cells.size()), 0);
    uint8_t* out = append(reinterpret_cast<uint8_t*>(bytes.data()), &header, sizeof header);
    out = append(out, used.data(), used.size() * sizeof(PackedSums));
    append(out, cells.data(), cells.size() * sizeof(Cell));
    return bytes;
  }

  void merge(std::string_view packed) {
    const auto header = take<Header>(packed);
    require(header.coarseness <= Histogram<T>::kMostCoarseness);
    for (uint32_t i = 0; i < header.sums; ++i) {
      const auto [index, more] = take<PackedSums>(packed);
      require(index < sums.size());
      sums[index].values += more.values;
      sums[index].squares_low += more.squares_low;
      sums[index].squares_high += more.squares_high;
    }
    histogram.coarsen(header.coarseness);
    while (!packed.empty()) {
      const auto cell = take<Cell>(packed);
      require(cell.least <= cell.greatest && cell.count && cell.count < kMostCount);
      histogram.add(cell);
    }
  }

 private:
  using Cell = typename Histogram<T>::Cell;
  struct Header {
    uint32_t coarseness, sums;
  };
  struct PackedSums {
    __uint128_t index;  // So wide that no padding follows.
    Sums sums;
  };
  static constexpr size_t kAtOnce = 256;
  static constexpr uint64_t kMostCount = uint64_t{1} << 52;

  static size_t packed_size(size_t sums, size_t cells) {
    return sizeof(Header) + sums * sizeof(PackedSums) + cells * sizeof(Cell);
  }

  static void require(bool is_sound) {
    if (!is_sound) throw std::invalid_argument("a trainer's summary is damaged");
  }

  template <class Part>
  static Part take(std::string_view& packed) {
    require(packed.size() >= sizeof(Part));
    const Part part = load<Part>(packed.data());
    packed.remove_prefix(sizeof(Part));
    return part;
  }

  // The binary searches go in step, without a branch.
  size_t keep_those_in_ranges(T* values, size_t count) const {
    uint32_t range[kAtOnce] = {};
    for (size_t left = firsts_.size(); left > 1; left -= left / 2) {
      const uint32_t half = left / 2;
      for (size_t i = 0; i < count; ++i) range[i] += half * (firsts_[range[i] + half] <= values[i]);
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; ++i) {
      const T value = values[kept] = values[i];
      kept += (firsts_[range[i]] <= value) & (value <= lasts_[range[i]]);
    }
    return kept;
  }

  void add_to_sums(T value) {
    if constexpr (kIsFloat) {
      if (std::isinf(value)) return;
      const uint32_t bits = bits_of(value), exponent = bits >> 23 & 255;
      const int64_t multiple = (bits & 0x7fffff) | (exponent != 0) << 23,
                    sign = -int64_t(bits >> 31);
      add_to(sums[std::max(exponent, 1u) - 1], (multiple ^ sign) - sign);
    } else {
      add_to(sums[0], value);
    }
  }

  static void add_to(Sums& sums, int64_t multiple) {
    const __uint128_t square = __int128_t{multiple} * multiple;
    sums.values += multiple;
    sums.squares_low += uint64_t(square);
    if constexpr (!kIsFloat) sums.squares_high += square >> 64;
  }

  std::vector<T> firsts_, lasts_;
};

// Of rows of `width` values. It changes with any value, and not with the order of the rows.
template <class T>
uint64_t digest_of(const T* values, size_t size, size_t width) {
  uint64_t digest = 0;
  for (size_t i = 0, column = 0; i < size; ++i, column = column + 1 == width ? 0 : column + 1) {
    const __uint128_t mixed =
        __uint128_t{bits_of(values[i]) + (column << 32 | 1)} * 0x9e3779b97f4a7c15;
    digest += uint64_t(mixed) ^ uint64_t(mixed >> 64) ^ uint64_t(mixed) >> 29;
  }
  return digest;
}

}  // namespace fleetfeed
