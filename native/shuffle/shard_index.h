// The index of a rank's new shard. Every row is checked on its way in, however it came.
#pragma once

#include "shuffle/outbox.h"
#include "shuffle/reorder.h"

namespace fleetfeed {

// Different threads may add the rows of different senders. Unless it `is_whole`, it takes only one
// round of the shard's rows, and leaves them in no order.
class ShardIndex {
 public:
  ShardIndex(std::shared_ptr<const Schema> schema, const Permutation& permutation, uint32_t rank,
             const std::vector<Tally>& expected, KeyColumn key, bool is_whole = true)
      : schema_(std::move(schema)),
        router_{permutation, uint32_t(expected.size()), key},
        rank_(rank),
        is_whole_(is_whole) {
    const size_t world_size = expected.size();
    if (rank >= world_size) throw std::invalid_argument("the rank is outside the fleet");
    for (const Tally& tally : expected) {
      if (tally.bytes > kMaxShardBytes - total_.bytes || tally.rows > tally.bytes) {
        throw InvalidRows("the announced sizes are impossible");
      }
      senders_.push_back({tally, {}, total_.rows});
      total_.rows += tally.rows;
      total_.bytes += tally.bytes;
    }
    if (is_whole && !key &&
        total_.rows != (permutation.size() + world_size - 1 - rank) / world_size) {
      throw InvalidRows("the announced rows do not add up to this rank's shard");
    }
    rows_.resize(total_.rows);
  }

  const Tally& expected(uint32_t sender) const { return senders_.at(sender).expected; }
  const Tally& admitted(uint32_t sender) const { return senders_.at(sender).admitted; }

  // Validates a row whose header can be read. Returns false if it is longer than `readable`.
  bool admit(uint32_t rank, Row row, size_t readable) {
    Sender& sender = senders_[rank];
    if (row.size() > kMaxRowSize || row.size() > sender.expected.bytes - sender.admitted.bytes) {
      throw InvalidRows("a row is larger than what was announced");
    }
    if (row.size() > readable) return false;
    if (sender.admitted.rows == sender.expected.rows) {
      throw InvalidRows("more rows came than were announced");
    }
    validate(*schema_, row);
    sender.admitted.rows += 1;
    sender.admitted.bytes += row.size();
    return true;
  }

  // Indexes up to Permutation::kGroupSize admitted rows. `number_of` gives an instance number.
  template <class NumberOf>
  void place(uint32_t sender, const Row* rows, size_t count, NumberOf number_of) {
    Destination destinations[Permutation::kGroupSize];
    router_.route(*schema_, rows, count, number_of, destinations);
    for (size_t i = 0; i < count; ++i) {
      if (destinations[i].rank != rank_) throw InvalidRows("a row is another rank's");
      if (router_.key || !is_whole_) {
        router_.permutation.require_in_range(number_of(rows[i]));
        destinations[i].index = senders_[sender].next_row++;
      }
      __builtin_prefetch(&rows_[destinations[i].index], 1);
    }
    for (size_t i = 0; i < count; ++i) {
      // The store is atomic only because two faulty senders could claim one position.
      Row row = rows[i];
      __atomic_store(&rows_[destinations[i].index], &row, __ATOMIC_RELAXED);
    }
  }

  // The new shard in order of position, if each sender's rows and bytes are as announced, and no
  // instance came twice.
  Store finish(Storage storage) {
    for (const Sender& sender : senders_) {
      if (sender.admitted.bytes != sender.expected.bytes ||
          sender.admitted.rows != sender.expected.rows) {
        throw InvalidRows("the rows that came are not those announced");
      }
    }
    if (finished_) throw std::logic_error("the shard is already finished");
    require_no_gap(rows_);
    finished_ = true;
    storage.bytes = total_.bytes;
    Store shard{schema_, std::move(storage), std::move(rows_)};
    if (router_.key && is_whole_) return sort_by_position(shard, router_.permutation, {0});
    return shard;
  }

 private:
  static constexpr uint64_t kMaxShardBytes = uint64_t{1} << 56;

  // Aligned, so that two threads never write to one cache line.
  struct alignas(64) Sender {
    Tally expected, admitted;
    size_t next_row;  // For rows that are indexed as they come.
  };

  const std::shared_ptr<const Schema> schema_;
  const Router router_;
  const uint32_t rank_;
  const bool is_whole_;
  std::vector<Sender> senders_;
  Tally total_;
  PageVector<Row> rows_;
  bool finished_ = false;
};

}  // namespace fleetfeed
