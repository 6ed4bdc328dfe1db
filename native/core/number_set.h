// Some numbers, as a bit for each number that there is. The bits lie in memory that it is lent.
#pragma once

#include <algorithm>
#include <stdexcept>

#include "core/bytes.h"

namespace fleetfeed {

class NumberSet {
 public:
  static constexpr uint64_t kWordBits = 64;

  // The words that a set of numbers below `bound` takes: its bits, and then counts of them.
  static size_t words_for(uint64_t bound) { return blocks_for(bound) * (kWordsPerBlock + 1); }

  // Returns whether the number is new.
  static bool mark(uint64_t* words, uint64_t number) {
    const uint64_t bit = uint64_t{1} << number % kWordBits, old = words[number / kWordBits];
    words[number / kWordBits] = old | bit;
    return !(old & bit);
  }

  // Takes `words_for(bound)` words in which the numbers are marked, and fills in the counts.
  NumberSet(uint64_t* words, uint64_t bound)
      : bound_(bound), words_(words), counts_(words + blocks_for(bound) * kWordsPerBlock) {
    for (size_t block = 0; block < blocks_for(bound); ++block) {
      uint64_t counts = size_ << kInBlockBits, in_block = 0;
      for (size_t i = 0; i < kWordsPerBlock; ++i) {
        counts |= in_block << 8 * i >> 8;
        in_block += count_ones(words[block * kWordsPerBlock + i]);
      }
      counts_[block] = counts;
      size_ += in_block;
    }
  }

  uint64_t size() const { return size_; }
  bool has_all() const { return size_ == bound_; }

  bool has(uint64_t number) const {
    return number < bound_ && words_[number / kWordBits] >> number % kWordBits & 1;
  }

  // How many numbers of the set are below this one, which must be in it. It has no branch, so that
  // the cache misses of several rows overlap.
  uint64_t place_of(uint64_t number) const {
    const uint64_t word = number / kWordBits, counts = counts_[word / kWordsPerBlock];
    const uint64_t in_block = counts << 8 >> 8 * (word % kWordsPerBlock) & 0xff;
    const uint64_t in_word = count_ones(words_[word] & bit_mask(number % kWordBits));
    return (counts >> kInBlockBits) + in_block + in_word;
  }

  // The inverse of `place_of`.
  uint64_t number_at(uint64_t place) const {
    if (place >= size_) throw std::out_of_range("the set has no such place");
    const uint64_t* const later =
        std::partition_point(counts_, counts_ + blocks_for(bound_),
                             [&](uint64_t counts) { return counts >> kInBlockBits <= place; });
    uint64_t word = (later - 1 - counts_) * kWordsPerBlock,
             before = place - (later[-1] >> kInBlockBits);
    while (before >= uint64_t(count_ones(words_[word]))) before -= count_ones(words_[word++]);
    uint64_t bits = words_[word];
    while (before--) bits &= bits - 1;
    return word * kWordBits + __builtin_ctzll(bits);
  }

 private:
  static constexpr size_t kWordsPerBlock = 4, kInBlockBits = 8 * (kWordsPerBlock - 1);

  static size_t blocks_for(uint64_t bound) { return bound / (kWordsPerBlock * kWordBits) + 1; }

  uint64_t bound_, size_ = 0;
  const uint64_t* words_;
  // For each block the numbers before it, and then a byte for those before each later word in it.
  uint64_t* counts_;
};

}  // namespace fleetfeed
