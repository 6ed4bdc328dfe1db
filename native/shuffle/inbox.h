// The receiving side of a shuffle that copies rows: a new shard or a window of it, staged until all
// of it is checked.
#pragma once

#include <mutex>

#include "shuffle/shard_index.h"

namespace fleetfeed {

class Inbox {
 public:
  // The `neighbours` bring their rows in files, and so need no room.
  Inbox(std::shared_ptr<const Schema> schema, const Permutation& permutation, uint32_t rank,
        const std::vector<Tally>& expected, KeyColumn key,
        const std::vector<uint32_t>& neighbours = {}, bool is_whole = true)
      : index_(std::move(schema), permutation, rank, expected, key, is_whole),
        rank_(rank),
        senders_(expected.size()) {
    std::vector<size_t> rooms;
    for (const Tally& tally : expected) rooms.push_back(tally.bytes + kPadding);
    for (uint32_t neighbour : neighbours) rooms.at(neighbour) = 0;
    add_room(std::accumulate(rooms.begin(), rooms.end(), size_t{0}));
  }

  // `likely_bytes` only sizes the first segment.
  Inbox(std::shared_ptr<const Schema> schema, const Permutation& permutation, uint32_t rank,
        uint32_t world_size, Window window, size_t likely_bytes)
      : index_(std::move(schema), permutation, rank, world_size, window),
        rank_(rank),
        senders_(world_size) {
    add_room(likely_bytes + world_size * kPadding);
  }

  void announce(uint32_t rank, Tally tally) {
    std::lock_guard lock(senders_.at(rank).mutex);
    index_.announce(rank, tally);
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
      if (!sender.start) sender.start = room_for(rank);
      if (offset > sender.received) throw InvalidRows("a chunk is missing");
      if (size > index_.expected(rank).bytes - offset) throw InvalidRows(kTooMuch);
      const size_t repeated = std::min<uint64_t>(size, sender.received - offset);
      if (repeated && std::memcmp(sender.start + offset, data, repeated) != 0) {
        throw InvalidRows("a chunk came twice with different contents");
      }
      for (size_t at = repeated; at < size; at += kCachedBytes) {
        const size_t step = std::min(kCachedBytes, size - at);
        append(sender.start + sender.received, data + at, step);
        sender.received += step;
        index_complete_rows(rank);
      }
    } catch (const InvalidRows& error) {
      sender.refusal = error.what();
      throw;
    }
  }

  // Takes all of a neighbour's stream, where it lies.
  void adopt(uint32_t rank, std::shared_ptr<MemoryFile> file, uint64_t rows) {
    Sender& sender = senders_.at(rank);
    std::lock_guard lock(sender.mutex);
    if (sender.start) throw std::invalid_argument("no file is expected of this rank");
    const uint64_t size = file->size() - kPadding;
    index_.announce(rank, {rows, size});
    {
      std::lock_guard lock(storage_mutex_);
      sender.start = storage_.segments.emplace_back(std::make_shared<Segment>(file))->data();
    }
    sender.received = size;
    index_complete_rows(rank);
  }

  // Takes about `enough` bytes of this rank's own rows, with no copy in between. Returns false once
  // the packer has none left.
  bool keep(Packer& packer, size_t enough) {
    Sender& own = senders_[rank_];
    std::lock_guard lock(own.mutex);
    index_.announce(rank_, packer.tally());
    if (!own.start) own.start = room_for(rank_);
    for (const uint64_t goal = own.received + enough; own.received < goal;) {
      if (packer.bytes_left() == 0) return false;
      if (packer.bytes_left() > index_.expected(rank_).bytes - own.received) {
        throw InvalidRows(kTooMuch);
      }
      const size_t size = packer.pack(own.start + own.received, SIZE_MAX, kCachedBytes);
      own.received += size;
      index_complete_rows(rank_);
    }
    return true;
  }

  // The segments stay here too, since a late repeat is compared with them.
  Store finish() {
    Storage storage = storage_;
    for (Sender& sender : senders_) {
      std::lock_guard lock(sender.mutex);
      if (!sender.refusal.empty()) throw InvalidRows(sender.refusal);
      if (sender.received) storage.add_extent(sender.start, sender.received);
    }
    return index_.finish(std::move(storage));
  }

 private:
  static constexpr size_t kCachedBytes = 64 << 10;  // So few rows stay cached until validated.
  static constexpr char kTooMuch[] = "more came than was announced";

  // Senders own separate parts of the segment, so different threads may serve them.
  struct Sender {
    std::mutex mutex;
    uint8_t* start = nullptr;
    uint64_t received = 0;
    std::string refusal;
  };

  void add_room(size_t size) {
    free_ = storage_.add_segment(size);
    free_bytes_ = size;
  }

  // Each sender's part is padded, so that a read past its end meets no other thread's writes.
  uint8_t* room_for(uint32_t rank) {
    const size_t size = index_.expected(rank).bytes + kPadding;
    std::lock_guard lock(storage_mutex_);
    if (size > free_bytes_) add_room(size);
    free_bytes_ -= size;
    return std::exchange(free_, free_ + size);
  }

  void index_complete_rows(uint32_t rank) {
    const Sender& sender = senders_[rank];
    const uint64_t& done = index_.admitted(rank).bytes;
    Row rows[Permutation::kGroupSize];
    size_t count;
    do {
      for (count = 0; count < Permutation::kGroupSize; ++count) {
        const uint64_t readable = sender.received - done;
        rows[count] = Row(sender.start + done);
        if (readable < kHeaderSize || !index_.admit(rank, rows[count], readable)) break;
      }
      index_.place(rank, rows, count, [](Row row) { return row.number(); });
    } while (count == Permutation::kGroupSize);
  }

  ShardIndex index_;
  const uint32_t rank_;
  std::vector<Sender> senders_;
  std::mutex storage_mutex_;
  Storage storage_;
  uint8_t* free_;
  size_t free_bytes_;
};

}  // namespace fleetfeed
