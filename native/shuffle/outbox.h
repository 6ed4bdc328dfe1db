// The sending side of a shuffle: which rows go to which rank.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/store.h"
#include "shuffle/checksum.h"
#include "shuffle/routing.h"

namespace fleetfeed {

struct Tally {
  uint64_t rows = 0, bytes = 0;
};

// Some rows, in room that it is lent for as long as they fit.
class RowList {
 public:
  RowList() = default;
  RowList(Row* room, size_t capacity) : first_(room), next_(room), limit_(room + capacity) {}
  RowList(RowList&&) = default;
  RowList& operator=(RowList&&) = default;

  void add(Row row) {
    if (next_ == limit_) grow();
    *next_++ = row;
    bytes_ += row.size();
  }

  const Row* begin() const { return first_; }
  const Row* end() const { return next_; }
  Tally tally() const { return {uint64_t(next_ - first_), bytes_}; }

 private:
  [[gnu::noinline]] void grow() {
    const size_t count = next_ - first_;
    PageVector<Row> larger(count + count / 2 + 16);
    std::copy(first_, next_, larger.begin());
    own_room_ = std::move(larger);
    first_ = own_room_.data(), next_ = first_ + count, limit_ = first_ + own_room_.size();
  }

  Row *first_ = nullptr, *next_ = nullptr, *limit_ = nullptr;
  uint64_t bytes_ = 0;
  PageVector<Row> own_room_;
};

// A store's rows grouped by the rank that will hold them, and by the window of that rank's shard
// that they fall in. A window has 2^window_bits places. No row is copied.
class Outbox {
 public:
  static constexpr unsigned kOneWindow = 63;

  // Summing the checksum here saves reading the rows from memory twice.
  Outbox(std::shared_ptr<const Store> store, PieceStarts piece_starts, const Router& router,
         unsigned window_bits = kOneWindow, bool sums_checksum = false)
      : store_(std::move(store)),
        piece_starts_(std::move(piece_starts)),
        router_(router),
        window_bits_(window_bits) {
    if (router.world_size == 0) throw std::invalid_argument("there is no rank to send to");
    if (window_bits > kOneWindow) throw std::invalid_argument("the windows are too large");
    make_room();
    const auto scan = [&](auto visit) {
      if (!sums_checksum) return store_->scan(visit);
      checksum_ = fleetfeed::checksum(
          *store_, piece_starts_,
          [&](const Row* first, const Row* end) { std::for_each(first, end, visit); });
    };
    route(scan, [&](Row row, Destination to) { streams_[stream_of(to.rank, to.index)].add(row); });
  }

  uint64_t checksum() const { return checksum_; }
  const Store& store() const { return *store_; }
  const PieceStarts& piece_starts() const { return piece_starts_; }
  uint64_t number_of(Row row) const { return store_->instance_number(row, piece_starts_); }

  // By rank, of all windows.
  std::vector<Tally> tallies() const {
    std::vector<Tally> tallies(router_.world_size);
    for (size_t i = 0; i < streams_.size(); ++i) {
      tallies[i % tallies.size()].rows += streams_[i].tally().rows;
      tallies[i % tallies.size()].bytes += streams_[i].tally().bytes;
    }
    return tallies;
  }

  // The rows for the window of a rank's shard that has this place.
  const RowList& stream(uint32_t rank, uint64_t place = 0) const {
    if (rank >= router_.world_size || place >> window_bits_ >= streams_.size()) {
      throw std::out_of_range("there is no such window");
    }
    return streams_.at(stream_of(rank, place));
  }

  bool begins_window(uint64_t place) const {
    return place >> window_bits_ << window_bits_ == place;
  }

  // The same from that place on.
  RowList rest_of_stream(uint32_t rank, uint64_t place) const {
    const RowList& rows = stream(rank, place);
    RowList rest;
    route([&](auto visit) { std::for_each(rows.begin(), rows.end(), visit); },
          [&](Row row, Destination to) {
            if (to.index >= place) rest.add(row);
          });
    return rest;
  }

 private:
  // In one segment, which unlike many small ones gets huge pages.
  void make_room() {
    const uint32_t ranks = router_.world_size;
    const uint64_t places = router_.permutation.size() / ranks + 1;
    // The place after a shard's last has a window too, so that a rank can ask for no rows.
    const size_t count = ((places >> window_bits_) + 1) * ranks;
    const double share = std::min(1.0, double(uint64_t{1} << window_bits_) / places);
    const double mean = share * store_->rows.size() / ranks;
    // With four standard deviations to spare, a stream seldom grows unless keys are skewed.
    const size_t capacity = mean + 4 * std::sqrt(mean) + 1;
    Row* const room = reinterpret_cast<Row*>(room_.emplace(count * capacity * sizeof(Row)).data());
    for (size_t i = 0; i < count; ++i) streams_.emplace_back(room + i * capacity, capacity);
  }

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
  std::optional<Segment> room_;
  std::vector<RowList> streams_;
  uint64_t checksum_ = 0;
};

}  // namespace fleetfeed
