// The index of a rank's new shard, or of a window of it. Every row is checked on its way in,
// however it came.
#pragma once

#include "shuffle/packer.h"
#include "shuffle/reorder.h"

namespace fleetfeed {

// Some places of a rank's shard: from `first` up to `end`.
struct Window {
  uint64_t first, end;
};

// Different threads may add the rows of different senders.
class ShardIndex {
 public:
  // Unless it `is_whole`, it takes only one round of the shard's rows, and leaves them in no order.
  ShardIndex(std::shared_ptr<const Schema> schema, const Permutation& permutation, uint32_t rank,
             const std::vector<Tally>& expected, KeyColumn key, bool is_whole = true)
      : ShardIndex(std::move(schema), {permutation, uint32_t(expected.size()), key}, rank) {
    is_whole_ = is_whole;
    Tally total;
    for (uint32_t sender = 0; sender < expected.size(); ++sender) {
      announce(sender, expected[sender]);
      senders_[sender].next_row = total.rows;
      total.rows += expected[sender].rows;
      total.bytes += expected[sender].bytes;
      if (total.bytes > kMaxShardBytes) throw InvalidRows(kImpossible);
    }
    if (is_whole && !key && total.rows != shard_size()) {
      throw InvalidRows("the announced rows do not add up to this rank's shard");
    }
    rows_.resize(total.rows);
  }

  // Here each sender announces its rows just before they come.
  ShardIndex(std::shared_ptr<const Schema> schema, const Permutation& permutation, uint32_t rank,
             uint32_t world_size, Window window)
      : ShardIndex(std::move(schema), {permutation, world_size, {}}, rank) {
    if (window.first > window.end || window.end > shard_size()) {
      throw std::invalid_argument("the window is outside this rank's shard");
    }
    first_place_ = window.first;
    rows_.resize(window.end - window.first);
  }

  // A sender may repeat itself.
  void announce(uint32_t rank, Tally tally) {
    Sender& sender = senders_.at(rank);
    if (tally.bytes > kMaxShardBytes || tally.rows > tally.bytes) throw InvalidRows(kImpossible);
    if (!std::exchange(sender.has_announced, true)) sender.expected = tally;
    if (tally.rows != sender.expected.rows || tally.bytes != sender.expected.bytes) {
      throw InvalidRows("the rows are not of the announced size");
    }
  }

  const Tally& expected(uint32_t sender) const { return senders_.at(sender).expected; }
  const Tally& admitted(uint32_t sender) const { return senders_.at(sender).admitted; }

  // Validates a row whose header can be read. Returns false if it is longer than `readable`.
  bool admit(uint32_t rank, Row row, size_t readable) {
    Sender& sender = senders_[rank];
    const size_t size = row.size();
    if (size > kMaxRowSize || size > sender.expected.bytes - sender.admitted.bytes) {
      throw InvalidRows("a row is larger than what was announced");
    }
    if (size > readable) return false;
    if (sender.admitted.rows == sender.expected.rows) {
      throw InvalidRows("more rows came than were announced");
    }
    validate(*schema_, row);
    sender.admitted.rows += 1;
    sender.admitted.bytes += size;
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
      } else if ((destinations[i].index -= first_place_) >= rows_.size()) {
        throw InvalidRows("a row is of another window");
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
    Tally total;
    for (const Sender& sender : senders_) {
      total.rows += sender.admitted.rows;
      total.bytes += sender.admitted.bytes;
      if (sender.admitted.bytes != sender.expected.bytes ||
          sender.admitted.rows != sender.expected.rows) {
        throw InvalidRows("the rows that came are not those announced");
      }
    }
    if (finished_) throw std::logic_error("the shard is already finished");
    if (total.rows != rows_.size()) throw InvalidRows("the rows that came do not fill the window");
    require_no_gap(rows_);
    finished_ = true;
    storage.bytes = total.bytes;
    Store shard{schema_, std::move(storage), std::move(rows_)};
    if (router_.key && is_whole_) return sort_by_position(shard, router_.permutation, {0});
    return shard;
  }

 private:
  static constexpr uint64_t kMaxShardBytes = uint64_t{1} << 56;
  static constexpr char kImpossible[] = "the announced sizes are impossible";

  // Aligned, so that two threads never write to one cache line.
  struct alignas(64) Sender {
    Tally expected, admitted;
    size_t next_row = 0;  // For rows that are indexed as they come.
    bool has_announced = false;
  };

  ShardIndex(std::shared_ptr<const Schema> schema, const Router& router, uint32_t rank)
      : schema_(std::move(schema)), router_(router), rank_(rank), senders_(router.world_size) {
    if (rank >= router.world_size) throw std::invalid_argument("the rank is outside the fleet");
  }

  uint64_t shard_size() const {
    return (router_.permutation.size() + router_.world_size - 1 - rank_) / router_.world_size;
  }

  const std::shared_ptr<const Schema> schema_;
  const Router router_;
  const uint32_t rank_;
  std::vector<Sender> senders_;
  bool is_whole_ = true;
  uint64_t first_place_ = 0;
  PageVector<Row> rows_;
  bool finished_ = false;
};

}  // namespace fleetfeed
