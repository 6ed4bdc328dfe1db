// The bytes that carry an outbox's rows to a rank.
#pragma once

#include "shuffle/outbox.h"

namespace fleetfeed {

// Reads the rows for a rank, back to back and with their final numbers, as a stream of bytes. They
// are those from a `place` of its shard to the end of that window.
class Packer {
 public:
  Packer(std::shared_ptr<const Outbox> outbox, uint32_t rank, uint64_t offset, uint64_t place = 0)
      : outbox_(std::move(outbox)), offset_(offset) {
    const bool is_whole = outbox_->begins_window(place);
    if (!is_whole) rest_ = outbox_->rest_of_stream(rank, place);
    const RowList& rows = is_whole ? outbox_->stream(rank, place) : rest_;
    tally_ = rows.tally(), next_ = rows.begin(), end_ = rows.end();
    if (offset > tally_.bytes) throw std::out_of_range("the offset is past the end of the rows");
    for (packed_ = offset; next_ != end_ && packed_ >= next_->size(); ++next_) {
      packed_ -= next_->size();
    }
  }

  // Of the whole stream.
  Tally tally() const { return tally_; }
  uint64_t offset() const { return offset_; }
  uint64_t bytes_left() const { return tally_.bytes - offset_; }

  // Writes the next chunk and returns its size, which is 0 at the end. A row is cut only if it
  // alone is over `max_bytes`.
  size_t pack(uint8_t* out, size_t max_rows, size_t max_bytes) {
    if (next_ == end_) return 0;
    const Row* const last = next_ + std::min<size_t>(max_rows, end_ - next_);
    size_t size = pack_part_of_row(out, max_bytes);
    const size_t reach = std::min<size_t>(tally_.bytes / tally_.rows + 32, kMostPrefetched);
    for (; next_ < last && !packed_; ++next_) {
      if (size_t(end_ - next_) > kAhead) {
        for (size_t at = 0; at < reach; at += 64) prefetch(next_[kAhead].data(), at);
      }
      const Row row = *next_;
      if (row.size() > max_bytes - size) break;
      std::memcpy(out + size, row.data(), row.size());
      store(out + size, outbox_->number_of(row));
      size += row.size();
    }
    offset_ += size;
    return size;
  }

 private:
  // The hardware prefetches the rest of a longer row.
  static constexpr size_t kAhead = 24, kMostPrefetched = 256;

  // As much of the next row as is left and fits.
  size_t pack_part_of_row(uint8_t* out, size_t max_bytes) {
    const Row row = *next_;
    const size_t size = std::min(max_bytes, row.size() - packed_);
    std::memcpy(out, row.data() + packed_, size);
    // The instance number replaces the stored one, even where a chunk ends inside it.
    if (packed_ < kSizeAt) {
      const uint64_t rest = outbox_->number_of(row) >> 8 * packed_;
      std::memcpy(out, &rest, std::min(size, kSizeAt - packed_));
    }
    packed_ += size;
    if (packed_ == row.size()) ++next_, packed_ = 0;
    return size;
  }

  const std::shared_ptr<const Outbox> outbox_;
  RowList rest_;
  Tally tally_;
  const Row *next_, *end_;
  uint64_t offset_;
  size_t packed_;  // How many bytes of the next row have been packed already.
};

}  // namespace fleetfeed
