// The sending side of a shuffle: which rows go to which rank, and the bytes that carry them.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/store.h"
#include "shuffle/routing.h"

namespace fleetfeed {

struct Tally {
  uint64_t rows = 0, bytes = 0;
};

// A store's rows grouped by the rank that will hold them, and by the window of that rank's shard
// that they fall in. A window has 2^window_bits places. No row is copied.
class Outbox {
 public:
  static constexpr unsigned kOneWindow = 63;

  struct Stream {
    PageVector<Row> rows;
    uint64_t bytes = 0;

    void add(Row row) { rows.push_back(row), bytes += row.size(); }
  };

  Outbox(std::shared_ptr<const Store> store, PieceStarts piece_starts, const Router& router,
         unsigned window_bits = kOneWindow)
      : store_(std::move(store)),
        piece_starts_(std::move(piece_starts)),
        router_(router),
        window_bits_(window_bits) {
    const uint32_t ranks = router.world_size;
    if (ranks == 0) throw std::invalid_argument("there is no rank to send to");
    if (window_bits > kOneWindow || (router.key && window_bits != kOneWindow)) {
      throw std::invalid_argument("there are no such windows");
    }
    const uint64_t places = router.permutation.size() / ranks + 1;
    // The place after a shard's last has a window too, so that a rank can ask for no rows.
    streams_.resize(((places >> window_bits) + 1) * ranks);
    const double share = std::min(1.0, double(uint64_t{1} << window_bits) / places);
    const double mean = share * store_->rows.size() / ranks;
    // With five standard deviations to spare, only skewed keys make one of these vectors grow.
    for (Stream& stream : streams_) stream.rows.reserve(mean + 5 * std::sqrt(mean));
    route([&](auto visit) { store_->scan(visit); },
          [&](Row row, Destination to) { streams_[stream_of(to.rank, to.index)].add(row); });
  }

  const Store& store() const { return *store_; }
  const PieceStarts& piece_starts() const { return piece_starts_; }
  uint64_t number_of(Row row) const { return store_->instance_number(row, piece_starts_); }

  // By rank, of all windows.
  std::vector<Tally> tallies() const {
    std::vector<Tally> tallies(router_.world_size);
    for (size_t i = 0; i < streams_.size(); ++i) {
      tallies[i % tallies.size()].rows += streams_[i].rows.size();
      tallies[i % tallies.size()].bytes += streams_[i].bytes;
    }
    return tallies;
  }

  // The rows for the window of a rank's shard that has this place.
  const Stream& stream(uint32_t rank, uint64_t place = 0) const {
    if (rank >= router_.world_size || place >> window_bits_ >= streams_.size()) {
      throw std::out_of_range("there is no such window");
    }
    return streams_.at(stream_of(rank, place));
  }

  bool begins_window(uint64_t place) const {
    return place >> window_bits_ << window_bits_ == place;
  }

  // The same from that place on.
  Stream rest_of_stream(uint32_t rank, uint64_t place) const {
    const PageVector<Row>& rows = stream(rank, place).rows;
    Stream rest;
    route([&](auto visit) { std::for_each(rows.begin(), rows.end(), visit); },
          [&](Row row, Destination to) {
            if (to.index >= place) rest.add(row);
          });
    return rest;
  }

 private:
  size_t stream_of(uint32_t rank, uint64_t place) const {
    return (place >> window_bits_) * router_.world_size + rank;
  }

  // Calls take(row, destination) for each row that `scan` visits.
  template <class Scan, class Take>
  void route(Scan scan, Take take) const {
    Row group[Permutation::kGroupSize];
    size_t count = 0;
    const auto route_group = [&] {
      Destination destinations[Permutation::kGroupSize];
      const auto number = [this](Row row) { return number_of(row); };
      router_.route(*store_->schema, group, count, number, destinations);
      for (size_t i = 0; i < count; ++i) take(group[i], destinations[i]);
      count = 0;
    };
    scan([&](Row row) {
      group[count++] = row;
      if (count == Permutation::kGroupSize) route_group();
    });
    route_group();
  }

  const std::shared_ptr<const Store> store_;
  const PieceStarts piece_starts_;
  const Router router_;
  const unsigned window_bits_;
  std::vector<Stream> streams_;
};

// Reads the rows for a rank, back to back and with their final numbers, as a stream of bytes. They
// are those from a `place` of its shard to the end of that window.
class Packer {
 public:
  Packer(std::shared_ptr<const Outbox> outbox, uint32_t rank, uint64_t offset, uint64_t place = 0)
      : outbox_(std::move(outbox)) {
    const Outbox::Stream& stream = outbox_->begins_window(place)
                                       ? outbox_->stream(rank, place)
                                       : rest_ = outbox_->rest_of_stream(rank, place);
    tally_ = {stream.rows.size(), stream.bytes};
    if (offset > tally_.bytes) throw std::out_of_range("the offset is past the end of the rows");
    next_ = stream.rows.data();
    end_ = next_ + tally_.rows;
    for (packed_ = offset; next_ != end_ && packed_ >= next_->size(); ++next_) {
      packed_ -= next_->size();
    }
  }

  Packer(const Packer&) = delete;

  // Of the whole stream.
  Tally tally() const { return tally_; }

  // The size of the next chunk, or 0 at the end. A row is cut only if it alone is over `max_bytes`.
  size_t measure(size_t max_rows, size_t max_bytes) const {
    if (next_ == end_) return 0;
    size_t size = next_->size() - packed_;
    const Row* const last = next_ + std::min<size_t>(max_rows, end_ - next_);
    for (const Row* row = next_ + 1; row < last; ++row) {
      if (size_t(end_ - row) > kPrefetchRows) prefetch_start(row[kPrefetchRows]);
      if (size + row->size() > max_bytes) break;
      size += row->size();
    }
    return std::min(size, max_bytes);
  }

  // Writes the next `size` bytes, a size that `measure` gave.
  void pack(uint8_t* out, size_t size) {
    for (uint8_t* const end = out + size; out != end;) {
      const Row row = *next_;
      const size_t taken = std::min<size_t>(end - out, row.size() - packed_);
      std::memcpy(out, row.data() + packed_, taken);
      // The instance number replaces the stored one, even where a chunk ends inside it.
      if (packed_ == 0 && taken >= kSizeAt) {
        store(out, outbox_->number_of(row));
      } else if (packed_ < kSizeAt) {
        const uint64_t rest = outbox_->number_of(row) >> 8 * packed_;
        std::memcpy(out, &rest, std::min(taken, kSizeAt - packed_));
      }
      out += taken;
      packed_ += taken;
      if (packed_ == row.size()) {
        ++next_;
        packed_ = 0;
      }
    }
  }

 private:
  std::shared_ptr<const Outbox> outbox_;
  Outbox::Stream rest_;
  Tally tally_;
  const Row *next_, *end_;
  size_t packed_;  // How many bytes of the next row have been packed already.
};

}  // namespace fleetfeed
