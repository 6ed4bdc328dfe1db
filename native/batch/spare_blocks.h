// Keeps the memory of batches that are done with, for the next ones. malloc would hand it back to
// the system, which then has to map and zero it again for every batch.
#pragma once

#include <mutex>
#include <vector>

#include "core/bytes.h"
#include "core/pages.h"

namespace fleetfeed {

class SpareBlocks {
 public:
  struct Block {
    void* start;
    size_t size;
  };

  // It is never destroyed, since arrays may be freed as late as they like.
  static SpareBlocks& of_process() {
    static SpareBlocks* const blocks = new SpareBlocks;
    return *blocks;
  }

  Block take(size_t size) {
    if (size < kSmallestMapping) return {::operator new(size), size};
    // In steps of an eighth, so that ragged batches of about one size fit the same blocks.
    size = round_up(size, size_t{1} << (bit_width(size) - 4));
    if (std::unique_lock lock(mutex_, std::try_to_lock); lock) {
      for (size_t i = blocks_.size(); i--;) {
        if (blocks_[i].size == size) return remove(i);
      }
    }
    return {::operator new(size), size};
  }

  void give_back(Block block) {
    const bool is_kept = block.size >= kSmallestMapping && block.size <= kMostBytes;
    std::unique_lock lock(mutex_, std::defer_lock);
    if (!is_kept || !lock.try_lock()) return ::operator delete(block.start);
    while (blocks_.size() == kMostBlocks || bytes_ + block.size > kMostBytes) {
      ::operator delete(remove(0).start);
    }
    blocks_.push_back(block);
    bytes_ += block.size;
  }

 private:
  static constexpr size_t kMostBlocks = 12, kMostBytes = 16 << 20;

  SpareBlocks() { blocks_.reserve(kMostBlocks); }

  Block remove(size_t index) {
    const Block block = blocks_[index];
    blocks_.erase(blocks_.begin() + index);
    bytes_ -= block.size;
    return block;
  }

  std::mutex mutex_;  // Nobody waits for it, since a forked child may find it locked for good.
  std::vector<Block> blocks_;  // The oldest first.
  size_t bytes_ = 0;
};

}  // namespace fleetfeed
