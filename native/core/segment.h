// A range of memory that holds rows. It is this process's own at first, and moves into a memory
// file when another process needs it.
#pragma once

#include <algorithm>

#include "core/interrupt.h"
#include "core/memory_file.h"

#ifdef FLEETFEED_SANITIZE
#include <sanitizer/asan_interface.h>
#endif

namespace fleetfeed {

class Segment {
 public:
  // It costs no physical memory until it is written.
  explicit Segment(size_t size) : size_(size), data_(map_pages(size + kGuard)) {
#ifdef FLEETFEED_SANITIZE
    ASAN_POISON_MEMORY_REGION(data_ + size_, kGuard);
#endif
  }

  explicit Segment(std::shared_ptr<MemoryFile> file)
      : size_(file->size()), data_(map_pages(size_ + kGuard, PROT_NONE)), file_(std::move(file)) {
    if (file_->map_at(data_, 0, size_)) return;
    munmap(data_, size_ + kGuard);
    throw std::bad_alloc();
  }

  Segment(const Segment&) = delete;

  ~Segment() {
#ifdef FLEETFEED_SANITIZE
    ASAN_UNPOISON_MEMORY_REGION(data_ + size_, kGuard);
#endif
    munmap(data_, size_ + kGuard);
  }

  uint8_t* data() const { return data_; }
  size_t size() const { return size_; }

  // The sealed file that holds the same bytes, if any, and where they begin in it.
  const std::shared_ptr<MemoryFile>& file() const { return file_; }
  size_t offset() const { return offset_; }

  // Frees what lies after the first `used` bytes, where a huge page may have been taken whole.
  void trim(size_t used) {
    const size_t kept = whole_pages(used);
    if (kept >= size_) return;
    madvise(data_ + kept, size_ - kept, MADV_NOHUGEPAGE);
    madvise(data_ + kept, size_ - kept, MADV_DONTNEED);
  }

  // Moves the first `size` bytes into the file, and maps them where they were. So pointers stay
  // valid, other threads can go on reading, and no more than one huge page exists twice.
  void move_into(MemoryFile& file, size_t offset, size_t size) {
    InterruptPoller poller;
    for (size_t at = 0; at < size; at += kHugePage) {
      const size_t step = std::min(kHugePage, size - at);
      file.prefer_huge_pages(offset + at, step);
      file.write(offset + at, data_ + at, step);
      if (!file.map_at(data_ + at, offset + at, step)) throw std::bad_alloc();
      poller.advance(step / kBytesLikeOneRow);
    }
  }

  void note_sealed(std::shared_ptr<MemoryFile> file, size_t offset) {
    file_ = std::move(file);
    offset_ = offset;
  }

 private:
#ifdef FLEETFEED_SANITIZE
  static constexpr size_t kGuard = 4096;  // AddressSanitizer guards only the heap by itself.
#else
  static constexpr size_t kGuard = 0;
#endif
  static constexpr size_t kBytesLikeOneRow = 256;

  const size_t size_;
  uint8_t* const data_;
  std::shared_ptr<MemoryFile> file_;
  size_t offset_ = 0;
};

using Segments = std::vector<std::shared_ptr<Segment>>;

// Tells which of some segments an address lies in.
class SegmentFinder {
 public:
  explicit SegmentFinder(const Segments& segments) {
    for (const auto& segment : segments) starts_.emplace_back(segment->data(), starts_.size());
    std::sort(starts_.begin(), starts_.end());
  }

  // A binary search without branches, which shuffled rows would make unpredictable.
  size_t index_of(const uint8_t* address) const {
    size_t first = 0;
    for (size_t count = starts_.size(); count > 1; count -= count / 2) {
      first += (starts_[first + count / 2].first <= address) * (count / 2);
    }
    return starts_[first].second;
  }

 private:
  std::vector<std::pair<const uint8_t*, size_t>> starts_;  // With each segment's index.
};

}  // namespace fleetfeed
