// Memory for piles that are read one after another. Linux zeroes each new page, which takes longer
// than reading a pile into it, so the segment that was last freed is used again.
#pragma once

#include <atomic>
#include <memory>

#include "core/segment.h"

namespace fleetfeed {

// It keeps one spare, and only while another of its segments is in use. It takes no lock, since a
// forked child may go on using it.
class SegmentPool : public std::enable_shared_from_this<SegmentPool> {
 public:
  ~SegmentPool() { delete spare_.load(); }

  // Of at least `size` bytes, which may hold anything.
  std::shared_ptr<Segment> take(size_t size) {
    std::unique_ptr<Segment> segment(spare_.exchange(nullptr));
    const size_t with_slack = size + size / 8;  // The next pile may be a little larger.
    if (!segment || segment->size() < size || segment->size() > with_slack + size / 8) {
      segment = std::make_unique<Segment>(with_slack);
    }
    ++in_use_;
    return {segment.release(), [pool = shared_from_this()](Segment* freed) { pool->keep(freed); }};
  }

 private:
  void keep(Segment* freed) {
    std::unique_ptr<Segment> segment(freed);
    // One that was shared can no longer be written.
    const bool is_wanted = --in_use_ > 0 && !segment->file();
    delete spare_.exchange(is_wanted ? segment.release() : nullptr);
  }

  std::atomic<Segment*> spare_ = nullptr;
  std::atomic<size_t> in_use_ = 0;
};

}  // namespace fleetfeed
