// The most frequent of some distinct ids, in little more memory than they take.
#pragma once

#include <algorithm>

#include "core/pages.h"

namespace fleetfeed {

class Ranking {
 public:
  explicit Ranking(size_t limit) : limit_(std::min(limit, SIZE_MAX / 64)) {}
  Ranking(const Ranking&) = delete;
  ~Ranking() { munmap(keys_, bytes_); }

  size_t size() const { return size_; }
  size_t memory_for(size_t ids) const { return std::min(ids, most_kept()) * sizeof(Key); }
  bool admits(int64_t id, int64_t count) const { return limit_ && key_of(id, count) > bar_; }

  void add(const int64_t* ids, const int64_t* counts, size_t size) {
    map(std::min(size_ + size, most_kept()));
    for (size_t i = 0; i < size; ++i) {
      if (!admits(ids[i], counts[i])) continue;
      keys_[size_++] = key_of(ids[i], counts[i]);
      if (size_ == most_kept()) prune();
    }
  }

  void sort() {
    prune();
    map(size_);
    std::sort(keys_, keys_ + size_);
  }

  // Once it is sorted, removes the most frequent. There must be that many.
  void pop(size_t count, int64_t* ids, int64_t* counts) {
    for (size_t i = 0; i < count; ++i) {
      const Key key = keys_[--size_];
      ids[i] = ~uint64_t(key);
      counts[i] = key >> 64;
    }
    map(size_);
  }

 private:
  // It rises with the count, and then with a falling unsigned id.
  using Key = __uint128_t;

  static Key key_of(uint64_t id, uint64_t count) { return Key{count} << 64 | ~id; }

  size_t most_kept() const { return limit_ + limit_ / 4 + 1024; }

  void prune() {
    if (size_ <= limit_) return;
    std::nth_element(keys_, keys_ + limit_, keys_ + size_, std::greater());
    bar_ = keys_[size_ = limit_];
  }

  // Unlike a vector, it grows without a second copy, and gives memory back as it shrinks.
  void map(size_t count) {
    const size_t bytes = whole_pages(count * sizeof(Key) + 1);
    void* const moved = mremap(keys_, bytes_, bytes, MREMAP_MAYMOVE);
    if (moved == MAP_FAILED) throw std::bad_alloc();
    keys_ = static_cast<Key*>(moved);
    bytes_ = bytes;
  }

  const size_t limit_;
  size_t size_ = 0, bytes_ = whole_pages(1);
  Key* keys_ = reinterpret_cast<Key*>(map_pages(bytes_));
  Key bar_ = 0;  // The greatest that has been left out.
};

}  // namespace fleetfeed
