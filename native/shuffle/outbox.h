// The sending side of a shuffle: which rows go to which rank, and the bytes that carry them.
#pragma once

#include <cmath>

#include "core/store.h"
#include "shuffle/routing.h"

namespace fleetfeed {

struct Tally {
  uint64_t rows = 0, bytes = 0;
};

// A store's rows grouped by the rank that will hold them. No row is copied.
class Outbox {
 public:
  Outbox(std::shared_ptr<const Store> store, PieceStarts piece_starts, const Router& router)
      : store_(std::move(store)),
        piece_starts_(std::move(piece_starts)),
        tallies_(router.world_size),
        rows_by_rank_(router.world_size) {
    if (router.world_size == 0) throw std::invalid_argument("there is no rank to send to");
    const size_t mean = store_->rows.size() / router.world_size;
    // With five standard deviations to spare, only skewed keys make one of these vectors grow.
    for (auto& rows : rows_by_rank_) rows.reserve(mean + 5 * size_t(std::sqrt(mean)));

    Row group[Permutation::kGroupSize];
    size_t count = 0;
    store_->scan([&](Row row) {
      group[count++] = row;
      if (count == Permutation::kGroupSize) add(router, group, std::exchange(count, 0));
    });
    add(router, group, count);
  }

  const Store& store() const { return *store_; }
  const PieceStarts& piece_starts() const { return piece_starts_; }
  const std::vector<Tally>& tallies() const { return tallies_; }
  const PageVector<Row>& rows_for(uint32_t rank) const { return rows_by_rank_.at(rank); }
  uint64_t number_of(Row row) const { return store_->instance_number(row, piece_starts_); }

 private:
  void add(const Router& router, const Row* rows, size_t count) {
    Destination destinations[Permutation::kGroupSize];
    const auto number = [this](Row row) { return number_of(row); };
    router.route(*store_->schema, rows, count, number, destinations);
    for (size_t i = 0; i < count; ++i) {
      const uint32_t rank = destinations[i].rank;
      rows_by_rank_[rank].push_back(rows[i]);
      tallies_[rank].rows += 1;
      tallies_[rank].bytes += rows[i].size();
    }
  }

  std::shared_ptr<const Store> store_;
  PieceStarts piece_starts_;
  std::vector<Tally> tallies_;
  std::vector<PageVector<Row>> rows_by_rank_;
};

// Reads one rank's rows, back to back and with their final numbers, as a stream of bytes.
class Packer {
 public:
  Packer(std::shared_ptr<const Outbox> outbox, uint32_t rank, uint64_t offset)
      : outbox_(std::move(outbox)) {
    const Tally& tally = outbox_->tallies().at(rank);
    if (offset > tally.bytes) throw std::out_of_range("the offset is past the end of the rows");
    next_ = outbox_->rows_for(rank).data();
    end_ = next_ + tally.rows;
    for (packed_ = offset; next_ != end_ && packed_ >= next_->size(); ++next_) {
      packed_ -= next_->size();
    }
  }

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
  const Row *next_, *end_;
  size_t packed_;  // How many bytes of the next row have been packed already.
};

}  // namespace fleetfeed
