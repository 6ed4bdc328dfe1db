// The receiving side of a shuffle: a new share, staged until every row of it has been checked.
#pragma once

#include <mutex>

#include "outbox.h"

namespace fleetfeed {

class Inbox {
 public:
  Inbox(std::shared_ptr<const Schema> schema, const Permutation& permutation, uint32_t rank,
        const std::vector<Tally>& expected, KeyColumn key)
      : permutation_(permutation), rank_(rank), key_(key), senders_(expected.size()) {
    const size_t world_size = expected.size();
    if (rank >= world_size) throw std::invalid_argument("the rank is outside the fleet");
    uint64_t rows = 0;
    for (const Tally& tally : expected) {
      if (tally.bytes > kMaxShareBytes - staged_.row_bytes || tally.rows > tally.bytes) {
        throw InvalidRows("the announced sizes are impossible");
      }
      rows += tally.rows, staged_.row_bytes += tally.bytes;
    }
    if (!key && rows != (permutation.size() + world_size - 1 - rank) / world_size) {
      throw InvalidRows("the announced rows do not add up to this rank's share");
    }
    staged_.schema = std::move(schema);
    staged_.rows.resize(rows);
    uint8_t* start = staged_.add_block(staged_.row_bytes + kPadding);
    for (size_t i = 0, first_row = 0; i < world_size; ++i) {
      senders_[i].expected = expected[i];
      senders_[i].start = start;
      senders_[i].next_row = first_row;
      start += expected[i].bytes, first_row += expected[i].rows;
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
      if (size > sender.expected.bytes - offset) throw InvalidRows("more came than was announced");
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

  // The new share in order of position, if each sender's rows and bytes are as announced, and no
  // instance came twice.
  Store finish(const Checkpoint& checkpoint) {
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
    Store share{staged_.schema, staged_.blocks, std::move(staged_.rows), staged_.row_bytes};
    if (key_) return sort_by_position(share, permutation_, Numbering{{0}}, checkpoint);
    return share;
  }

 private:
  static constexpr uint64_t kMaxShareBytes = uint64_t{1} << 56;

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
    sender.indexed.rows += 1;
    sender.indexed.bytes += row.size();
    return true;
  }

  void index_complete_rows(Sender& sender) {
    Row rows[Permutation::kGroup];
    uint64_t positions[Permutation::kGroup];
    size_t count;
    do {
      for (count = 0; count < Permutation::kGroup && take_row(sender, rows[count]); ++count) {
        positions[count] = rows[count].number();
      }
      permutation_.apply(positions, count);
      for (size_t i = 0; i < count; ++i) {
        if (destination(*staged_.schema, key_, rows[i], positions[i], senders_.size()) != rank_) {
          throw InvalidRows("a row is another rank's");
        }
        const size_t place = key_ ? sender.next_row++ : positions[i] / senders_.size();
        // Atomic only because two faulty senders could claim one position.
        __atomic_store(&staged_.rows[place], &rows[i], __ATOMIC_RELAXED);
      }
    } while (count == Permutation::kGroup);
  }

  const Permutation permutation_;
  const uint32_t rank_;
  const KeyColumn key_;
  std::vector<Sender> senders_;
  Store staged_;
  bool finished_ = false;
};

}  // namespace fleetfeed
