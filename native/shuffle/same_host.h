// What a trainer hands to the others on its host in a shuffle, and how they index it.
#pragma once

#include "core/sharing.h"
#include "shuffle/shard_index.h"

namespace fleetfeed {

// In a fleet of several hosts, most rows leave a segment in each shuffle, and a few that stayed
// would keep all of it alive. So a neighbour gets a file of just its rows, as Inbox::adopt takes.
std::shared_ptr<MemoryFile> pack_into_file(Packer& packer);

// In a fleet on one host, all ranks map all segments. Each hands the same files to every rank: a
// directory, and the files of its sealed rows unless an earlier shuffle has shared those. The
// directory is an array of u64:
//
//   ends        for each rank, where its references end, in words from the start of the file
//   count       of the piece starts that follow
//   piece starts
//   references  to rank 0's rows, then to rank 1's, and so on
MemoryFiles share_rows(const Outbox& outbox);

// The receiving side of `share_rows`, which builds only an index.
class SharedInbox {
 public:
  // `old` is this rank's shard before the shuffle.
  SharedInbox(const Store& old, const Permutation& permutation, uint32_t rank,
              const std::vector<Tally>& expected, KeyColumn key);

  // Every rank must add the senders in the same order, since later references rely on it.
  void add(uint32_t sender, const MemoryFiles& files);

  Store finish();

 private:
  template <class NumberOf>
  void index_rows(uint32_t sender, const uint8_t* references, const Segments& files,
                  NumberOf number_of);

  ShardIndex index_;
  const uint32_t rank_, world_size_;
  Storage storage_;
  std::vector<PieceStarts> piece_starts_;  // Of each segment that is shared for the first time.
};

}  // namespace fleetfeed
