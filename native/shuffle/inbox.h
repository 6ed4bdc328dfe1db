// The receiving side of a shuffle: a new shard, staged until every row of it has been checked.
#pragma once

#include <mutex>

#include "shuffle/outbox.h"
#include "shuffle/reorder.h"

namespace fleetfeed {

class Inbox {
 public:
  Inbox(std::shared_ptr<const Schema> schema, const Permutation& permutation, uint32_t rank,
        const std::vector<Tally>& expected, KeyColumn key)
      : router_{permutation, uint32_t(expected.size()), key},
        rank_(rank),
        senders_(expected.size()) {
    const size_t world_size = expected.size();
    if (rank >= world_size) throw std::invalid_argument("the rank is outside the fleet");
    uint64_t rows = 0, bytes = 0;
    for (const Tally& tally : expected) {
      if (tally.bytes > kMaxShardBytes - bytes || tally.rows > tally.bytes) {
        throw InvalidRows("the announced sizes are impossible");
      }
      rows += tally.rows;
      bytes += tally.bytes;
    }
    if (!key && rows != (permutation.size() + world_size - 1 - rank) / world_size) {
      throw InvalidRows("the announced rows do not add up to this rank's shard");
    }
    staged_ = {std::move(schema), {}, PageVector<Row>(rows)};
    // Each sender's part is padded, so that a read past its end meets no other thread's writes.
    uint8_t* start = staged_.storage.add_block(bytes + world_size * kPadding);
    for (size_t i = 0, first_row = 0; i < world_size; ++i) {
      senders_[i].expected = expected[i];
      senders_[i].start = start;
      senders_[i].next_row = first_row;
      staged_.storage.add_extent(start, expected[i].bytes);
      start += expected[i].bytes + kPadding;
      first_row += expected[i].rows;
    }
  }

  uint64_t received(uint32_t rank) {
    Sender& sender = senders_.at(rank);
    std::lock_guard lock(sender.mutex);
    return sender.received;
  }

  // Takes bytes of a sender's stream. Bytes seen before must be the same, and are dropped.
  // The first refusal stands: the inbox can then never finish.
  void accept(uint32_t rank, uint64_t offset, const uint8_t* data, size_t size) {
    Sender& sender = senders_.at(rank);
    std::lock_guard lock(sender.mutex);
    if (!sender.refusal.empty()) throw InvalidRows(sender.refusal);
    try {
      if (offset > sender.received) throw InvalidRows("a chunk is missing");
      if (size > sender.expected.bytes - offset) throw InvalidRows(kTooMuch);
      const size_t repeated = std::min<uint64_t>(size, sender.received - offset);
      if (repeated && std::memcmp(sender.start + offset, data, repeated) != 0) {
        throw InvalidRows("a chunk came twice with different contents");
      }
      append(sender.start + sender.received, data + repeated, size - repeated);
      sender.received += size - repeated;
      index_complete_rows(sender);
    } catch (const InvalidRows& error) {
      sender.refusal = error.what();
      throw;
    }
  }

  // Takes about `enough` bytes of this rank's own rows, with no copy in between. Returns false once
  // the packer has none left.
  bool keep(Packer& packer, size_t enough) {
    Sender& own = senders_[rank_];
    std::lock_guard lock(own.mutex);
    for (const uint64_t goal = own.received + enough; own.received < goal;) {
      const size_t size = packer.measure(SIZE_MAX, kCachedBytes);
      if (size == 0) return false;
      if (size > own.expected.bytes - own.received) throw InvalidRows(kTooMuch);
      packer.pack(own.start + own.received, size);
      own.received += size;
      index_complete_rows(own);
    }
    return true;
  }

  // The new shard in order of position, if each sender's rows and bytes are as announced, and no
  // instance came twice.
  Store finish() {
    for (Sender& sender : senders_) {
      std::lock_guard lock(sender.mutex);
      if (!sender.refusal.empty()) throw InvalidRows(sender.refusal);
      if (sender.indexed.bytes != sender.expected.bytes ||
          sender.indexed.rows != sender.expected.rows) {
        throw InvalidRows("the rows that came are not those announced");
      }
    }
    if (finished_) throw std::logic_error("the inbox is already finished");
    require_no_gap(staged_.rows);
    finished_ = true;
    // The block stays here too, since a late repeat is compared with it.
    Store shard{staged_.schema, staged_.storage, std::move(staged_.rows)};
    if (router_.key) return sort_by_position(shard, router_.permutation, {0});
    return shard;
  }

 private:
  static constexpr uint64_t kMaxShardBytes = uint64_t{1} << 56;
  static constexpr size_t kCachedBytes = 64 << 10;  // So few rows stay cached until validated.
  static constexpr char kTooMuch[] = "more came than was announced";

  // Senders own separate parts of the block, so different threads may serve them.
  struct Sender {
    std::mutex mutex;
    Tally expected, indexed;
    uint8_t* start = nullptr;
    uint64_t received = 0;
    size_t next_row = 0;  // With a key, rows are indexed as they come and sorted at the end.
    std::string refusal;
  };

  // Validates the sender's next row, if all of it has come.
  bool take_row(Sender& sender, Row& row) const {
    const uint64_t available = sender.received - sender.indexed.bytes;
    if (available < kHeaderSize) return false;
    row = Row(sender.start + sender.indexed.bytes);
    if (row.size() > kMaxRowSize || row.size() > sender.expected.bytes - sender.indexed.bytes) {
      throw InvalidRows("a row is larger than what was announced");
    }
    if (row.size() > available) return false;
    if (sender.indexed.rows == sender.expected.rows) {
      throw InvalidRows("more rows came than were announced");
    }
    validate(*staged_.schema, row);
    router_.permutation.require_in_range(row.number());
    sender.indexed.rows += 1;
    sender.indexed.bytes += row.size();
    return true;
  }

  void index_complete_rows(Sender& sender) {
    Row rows[Permutation::kGroupSize];
    Destination destinations[Permutation::kGroupSize];
    size_t count;
    do {
      count = 0;
      while (count < Permutation::kGroupSize && take_row(sender, rows[count])) ++count;
      router_.route(
          *staged_.schema, rows, count, [](Row row) { return row.number(); }, destinations);
      for (size_t i = 0; i < count; ++i) {
        if (destinations[i].rank != rank_) throw InvalidRows("a row is another rank's");
        if (router_.key) destinations[i].index = sender.next_row++;
        __builtin_prefetch(&staged_.rows[destinations[i].index], 1);
      }
      for (size_t i = 0; i < count; ++i) {
        // The store is atomic only because two faulty senders could claim one position.
        __atomic_store(&staged_.rows[destinations[i].index], &rows[i], __ATOMIC_RELAXED);
      }
    } while (count == Permutation::kGroupSize);
  }

  const Router router_;
  const uint32_t rank_;
  std::vector<Sender> senders_;
  Store staged_;
  bool finished_ = false;
};

}  // namespace fleetfeed
