// Counts values in cells. A cell has the values that differ only in their last bits, and those bits
// are the fewest that keep the cells few. So the cells do not depend on the order of the values.
#pragma once

#include <algorithm>
#include <utility>

#include "core/bytes.h"
#include "core/pages.h"

namespace fleetfeed {

// The bits of an int64 or of a float.
template <class T>
uint64_t bits_of(T value) {
  return load<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(&value);
}

// Of int64s or of floats, without NaN and negative zero.
template <class T>
class Histogram {
 public:
  struct Cell {
    T least, greatest;
    uint64_t count;  // 0 in a free entry.
  };
  static constexpr size_t kMostEntries = 16384, kMostCells = kMostEntries / 4 * 3;
  // Then a float keeps only its exponent, and an integer only its length.
  static constexpr unsigned kMostCoarseness = std::is_same_v<T, float> ? 23 : 62;

  unsigned coarseness() const { return coarseness_; }
  size_t size() const { return size_; }
  size_t memory() const { return entries_.size() * sizeof(Cell); }

  // In no order.
  std::vector<Cell> cells() const {
    std::vector<Cell> cells(size_ + 1);
    size_t count = 0;
    for (const Cell& cell : entries_) cells[count] = cell, count += cell.count != 0;
    cells.pop_back();
    return cells;
  }

  // The cell must be no coarser than this histogram.
  [[gnu::always_inline]] void add(Cell cell) {
    if (put(cell) && size_ > most_cells_) make_room();
  }

  void coarsen(unsigned coarseness) {
    if (coarseness > coarseness_) rebuild(entries_.size(), coarseness);
  }

 private:
  // An integer keeps a number of significant bits, as a float does, which suits long tails.
  unsigned dropped_bits(T value) const {
    if constexpr (std::is_same_v<T, float>) {
      return coarseness_;
    } else {
      return std::max(length_of(value) + coarseness_, 63u) - 63;
    }
  }

  static unsigned length_of(int64_t value) { return bit_width((value ^ value >> 63) | 1); }

  // Whether the cell is new.
  [[gnu::always_inline]] bool put(Cell cell) {
    const unsigned dropped = dropped_bits(cell.least);
    const uint64_t kept = bits_of(cell.least) >> dropped, last = entries_.size() - 1;
    const uint64_t hash = (kept + dropped * uint64_t{0x632be59bd9b4e019}) * 0x9e3779b97f4a7c15;
    for (size_t i = hash >> __builtin_clzll(last);; i = (i + 1) & last) {
      Cell& entry = entries_[i];
      if (!entry.count) {
        entry = cell;
        ++size_;
        return true;
      }
      if (bits_of(entry.least) >> dropped == kept) {
        entry.least = std::min(entry.least, cell.least);
        entry.greatest = std::max(entry.greatest, cell.greatest);
        entry.count += cell.count;
        return false;
      }
    }
  }

  [[gnu::noinline]] void make_room() {
    if (entries_.size() < kMostEntries) return rebuild(2 * entries_.size(), coarseness_);
    if constexpr (!std::is_same_v<T, float>) {  // Skips the steps that would drop no bit.
      unsigned longest = 0;
      for (const Cell& cell : entries_) longest = std::max(longest, length_of(cell.least));
      coarseness_ = std::max(coarseness_, 63 - longest);
    }
    while (size_ > kMostCells) rebuild(kMostEntries, coarseness_ + 1);
  }

  void rebuild(size_t entries, unsigned coarseness) {
    const std::vector<Cell> old = cells();
    entries_.assign(entries, Cell{});
    size_ = 0, coarseness_ = coarseness;
    most_cells_ = entries == kMostEntries ? kMostCells : entries / 2;
    for (const Cell& cell : old) put(cell);
  }

  PageVector<Cell> entries_ = PageVector<Cell>(16);
  size_t size_ = 0, most_cells_ = 8;
  unsigned coarseness_ = 0;
};

}  // namespace fleetfeed
