// Some instance numbers, as a bit for each number that there is.
#pragma once

#include <optional>

#include "core/pages.h"

namespace fleetfeed {

class NumberSet {
 public:
  static constexpr uint64_t kWordBits = 64;

  NumberSet(const uint64_t* words, size_t count) : words_(words, words + count) {
    for (size_t i = 0; i < count; ++i) {
      if (i % kWordsPerBlock == 0) before_block_.push_back(size_);
      size_ += __builtin_popcountll(words[i]);
    }
  }

  uint64_t size() const { return size_; }

  // How many numbers of the set are below this one, if it is in the set.
  std::optional<uint64_t> place_of(uint64_t number) const {
    const uint64_t word = number / kWordBits, bit = uint64_t{1} << number % kWordBits;
    if (word >= words_.size() || !(words_[word] & bit)) return std::nullopt;
    uint64_t place = before_block_[word / kWordsPerBlock];
    for (size_t i = word - word % kWordsPerBlock; i < word; ++i) {
      place += __builtin_popcountll(words_[i]);
    }
    return place + __builtin_popcountll(words_[word] & (bit - 1));
  }

 private:
  static constexpr size_t kWordsPerBlock = 4;

  const PageVector<uint64_t> words_;
  PageVector<uint64_t> before_block_;
  uint64_t size_ = 0;
};

}  // namespace fleetfeed
