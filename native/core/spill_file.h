// Rows on disk, in blocks that are only ever appended. The list of blocks stays in memory with
// their checksums, so nothing that happens to the file can pass for rows.
#pragma once

#include <sys/uio.h>

#include <mutex>

#include "core/segment_pool.h"
#include "core/store.h"
#include "core/xxh64.h"

namespace fleetfeed {

// Rows back to back and then, if the file has keys, a sort key for each row.
struct Block {
  uint64_t label, offset, rows, bytes, checksum;  // `bytes` are those of the rows.
};

// Any number of threads may append and read at once.
class SpillFile {
 public:
  SpillFile(int descriptor, bool has_keys)
      : descriptor_(checked(fcntl(descriptor, F_DUPFD_CLOEXEC, 0))), has_keys_(has_keys) {}
  SpillFile(const SpillFile&) = delete;
  ~SpillFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  bool has_keys() const { return has_keys_; }

  void append(uint64_t label, const uint8_t* rows, size_t bytes, const uint64_t* keys,
              size_t count) {
    Block block{label, 0, count, bytes, 0};
    block.checksum = checksum_of(block, rows, keys);
    {
      std::lock_guard lock(mutex_);
      block.offset = std::exchange(size_, size_ + bytes + key_bytes(block));
      blocks_.push_back(block);
    }
    transfer(pwritev, block, const_cast<uint8_t*>(rows), const_cast<uint64_t*>(keys));
  }

  // Appends rows in their order, without keys. A block's label is its first row's number, and
  // `by_piece` its rows are all of one piece.
  void append(const Store& store, size_t block_bytes, bool by_piece) {
    if (has_keys_) throw std::invalid_argument("the rows need keys");
    const PageVector<Row>& rows = store.rows;
    InterruptPoller poller;
    for (size_t first = 0, last; first < rows.size(); first = last) {
      const Row head = rows[first];
      size_t bytes = head.size();
      for (last = first + 1; last < rows.size(); bytes += rows[last++].size()) {
        const Row row = rows[last];
        if (row.data() != head.data() + bytes || bytes + row.size() > block_bytes) break;
        if (by_piece && row.number() >> kRecordBits != head.number() >> kRecordBits) break;
      }
      append(head.number(), head.data(), bytes, nullptr, last - first);
      poller.advance(last - first);
    }
  }

  // Those appended since the last call, in the order of the file.
  std::vector<Block> take_blocks() {
    std::lock_guard lock(mutex_);
    return std::exchange(blocks_, {});
  }

  // To read blocks into.
  std::shared_ptr<Segment> memory_for(size_t size) const { return pool_->take(size); }

  // Lets the disk fetch several blocks at once.
  void announce_read(const Block& block) const {
    posix_fadvise(descriptor_, block.offset, block.bytes + key_bytes(block), POSIX_FADV_WILLNEED);
  }

  void read(const Block& block, uint8_t* rows, uint64_t* keys) const {
    transfer(preadv, block, rows, keys);
    if (checksum_of(block, rows, keys) != block.checksum) {
      throw InvalidRows("a block fails its checksum");
    }
  }

 private:
  size_t key_bytes(const Block& block) const { return has_keys_ * block.rows * sizeof(uint64_t); }

  uint64_t checksum_of(const Block& block, const uint8_t* rows, const uint64_t* keys) const {
    return xxh64(rows, block.bytes, xxh64(keys, key_bytes(block), 0));
  }

  // A call may move only a part, and is then repeated for the rest.
  template <class Call>
  void transfer(Call call, const Block& block, uint8_t* rows, uint64_t* keys) const {
    for (size_t done = 0; done < block.bytes + key_bytes(block);) {
      const size_t of_rows = std::min<size_t>(done, block.bytes), of_keys = done - of_rows;
      const iovec parts[] = {
          {rows + of_rows, block.bytes - of_rows},
          {reinterpret_cast<uint8_t*>(keys) + of_keys, key_bytes(block) - of_keys}};
      const ssize_t count = call(descriptor_, parts, 2, block.offset + done);
      if (count == 0) throw InvalidRows("the file is cut short");
      if (count != -1 || errno != EINTR) done += checked(count);
    }
  }

  const int descriptor_;
  const bool has_keys_;
  const std::shared_ptr<SegmentPool> pool_ = std::make_shared<SegmentPool>();
  std::mutex mutex_;
  uint64_t size_ = 0;
  std::vector<Block> blocks_;
};

}  // namespace fleetfeed
