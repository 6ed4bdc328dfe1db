// Some rows of other stores, numbered densely. Most stay where they are.
#pragma once

#include "core/number_set.h"
#include "core/writer.h"

namespace fleetfeed {

// The rows of a store whose numbers are among those kept. Their new ones begin at `first_number`.
struct Selected {
  std::shared_ptr<Store> store;
  PieceStarts piece_starts;
  NumberSet kept;
  uint64_t first_number;
};

void copy_selected(const Selected& source, RowWriter& writer);

class AddressNumbering;

// Finds out what a store of the sources' rows would take, before it is made. The store refers to no
// source but only to segments, so a selection of selections costs what the first did.
class Selection {
 public:
  // A row is copied if it comes a second time, since it can have only one number, or if less than
  // `least_share` of its segment is kept, so that the segment can be freed.
  Selection(std::shared_ptr<Schema> schema, std::vector<Selected> sources, double least_share);

  uint64_t memory() const;      // All that the store would keep alive.
  uint64_t new_memory() const;  // The part of that which does not exist yet.

  // The rows keep their order. Call it once.
  Store make();

 private:
  // What is known of one segment.
  struct Use {
    std::shared_ptr<Segment> segment;
    uint64_t bytes = 0, kept_bytes = 0;
    uintptr_t first_kept = UINTPTR_MAX, last_kept = 0;
    const uint8_t* end = nullptr;  // Of all its rows, if that is known.
    bool is_shared = false;
  };

  void survey(size_t source);
  void limit_files();
  void find_copies();
  template <class Visit>
  void for_each_kept(bool needs_numbers, Visit visit) const;

  const std::shared_ptr<Schema> schema_;
  const std::vector<Selected> sources_;
  std::vector<Use> uses_;
  std::optional<SegmentFinder> finder_;  // Gives a row's place in `uses_`.
  std::vector<uint64_t> kept_;           // A bit for each row of the sources.
  std::vector<bool> is_copied_;          // For each row that is kept.
  uint32_t least_row_size_ = kMaxRowSize;
  uint64_t copied_bytes_ = 0;
  std::shared_ptr<AddressNumbering> numbering_;
};

}  // namespace fleetfeed
