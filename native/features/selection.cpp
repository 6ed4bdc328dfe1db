#include "features/selection.h"

#include <unordered_set>

#include "features/address_numbering.h"

namespace fleetfeed {

namespace {

// Each step is done for so many rows before the next, so that their cache misses overlap.
constexpr size_t kAtOnce = 64;

// Calls visit(rows, count).
template <class Visit>
void for_each_few(const Store& store, bool reads_rows, Visit visit) {
  const PageVector<Row>& rows = store.rows;
  InterruptPoller poller;
  for (size_t first = 0; first < rows.size(); first += kAtOnce) {
    const size_t last = std::min(first + kAtOnce, rows.size());
    for (size_t i = last; reads_rows && i < std::min(last + kAtOnce, rows.size()); ++i) {
      prefetch(rows[i].data(), kSizeAt);
    }
    visit(&rows[first], last - first);
    poller.advance(kAtOnce);
  }
}

Segments distinct_segments(const std::vector<Selected>& sources) {
  Segments segments;
  std::unordered_set<const Segment*> seen;
  for (const Selected& source : sources) {
    for (const auto& segment : source.store->storage.segments) {
      if (seen.insert(segment.get()).second) segments.push_back(segment);
    }
  }
  return segments;
}

}  // namespace

void copy_selected(const Selected& source, RowWriter& writer) {
  for_each_few(*source.store, true, [&](const Row* rows, size_t count) {
    uint64_t old[kAtOnce];
    source.store->instance_numbers(rows, count, source.piece_starts, old);
    for (size_t i = 0; i < count; ++i) {
      if (!source.kept.has(old[i])) continue;
      writer.copy(rows[i], source.first_number + source.kept.place_of(old[i]));
    }
  });
}

Selection::Selection(std::shared_ptr<Schema> schema, std::vector<Selected> sources,
                     double least_share)
    : schema_(std::move(schema)), sources_(std::move(sources)) {
  const Segments segments = distinct_segments(sources_);
  finder_.emplace(segments);
  for (const auto& segment : segments) uses_.push_back({segment});
  for (size_t source = 0; source < sources_.size(); ++source) survey(source);
  for (Use& use : uses_)
    use.is_shared = use.kept_bytes && use.kept_bytes >= least_share * use.bytes;
  if (least_share > 0 && sources_.size() > 1) limit_files();
  find_copies();
}

// Each memory file takes a descriptor, and a growing join would get more of them every day.
void Selection::limit_files() {
  constexpr size_t kMostFiles = 64;
  std::unordered_set<const MemoryFile*> files;
  for (const Use& use : uses_) {
    if (use.is_shared && use.segment->file()) files.insert(use.segment->file().get());
  }
  if (files.size() <= kMostFiles) return;
  for (Use& use : uses_) use.is_shared &= !use.segment->file();
}

void Selection::survey(size_t index) {
  const Selected& source = sources_[index];
  const Storage& storage = source.store->storage;
  std::vector<uint64_t> own_bytes(uses_.size());
  const bool keeps_all = source.kept.has_all();
  for_each_few(*source.store, true, [&](const Row* rows, size_t count) {
    uint64_t old[kAtOnce];
    if (!keeps_all) source.store->instance_numbers(rows, count, source.piece_starts, old);
    uint64_t kept = 0;
    for (size_t i = 0; i < count; ++i) kept |= uint64_t{keeps_all || source.kept.has(old[i])} << i;
    kept_.push_back(kept);
    for (size_t i = 0; i < count; ++i) {
      const Row row = rows[i];
      const size_t segment = finder_->index_of(row.data());
      own_bytes[segment] += row.size();
      if (!(kept >> i & 1)) continue;
      Use& use = uses_[segment];
      use.first_kept = std::min(use.first_kept, uintptr_t(row.data()));
      use.last_kept = std::max(use.last_kept, uintptr_t(row.data()));
      use.kept_bytes += row.size();
      least_row_size_ = std::min(least_row_size_, row.size());
    }
  });
  for (size_t i = 0; i < storage.segments.size(); ++i) {
    const size_t segment = finder_->index_of(storage.segments[i]->data());
    const uint64_t bytes = storage.kept_alive.empty() ? own_bytes[segment] : storage.kept_alive[i];
    uses_[segment].bytes = std::max(uses_[segment].bytes, bytes);
  }
  for (const auto [first, last] : storage.extents) {
    Use& use = uses_[finder_->index_of(first)];
    use.end = use.end ? std::max(use.end, last) : last;
  }
}

// Calls visit(source, rows, count).
template <class Visit>
void Selection::for_each_kept(bool needs_numbers, Visit visit) const {
  const uint64_t* next_bits = kept_.data();
  for (const Selected& source : sources_) {
    const bool has_table = !source.store->storage.kept_alive.empty();
    for_each_few(*source.store, needs_numbers && !has_table, [&](const Row* rows, size_t) {
      Row kept[kAtOnce];
      size_t count = 0;
      for (uint64_t bits = *next_bits++; bits; bits &= bits - 1) {
        kept[count++] = rows[__builtin_ctzll(bits)];
      }
      visit(source, kept, count);
    });
  }
}

void Selection::find_copies() {
  Segments shared;
  std::vector<AddressNumbering::Range> ranges;
  for (const Use& use : uses_) {
    if (!use.is_shared) continue;
    shared.push_back(use.segment);
    ranges.push_back({use.first_kept, use.last_kept});
  }
  numbering_ = std::make_shared<AddressNumbering>(shared, ranges, least_row_size_);
  for_each_kept(false, [&](const Selected&, const Row* rows, size_t count) {
    for (const Row row : Span<Row>{rows, rows + count}) {
      const bool is_shared = uses_[finder_->index_of(row.data())].is_shared && numbering_->add(row);
      is_copied_.push_back(!is_shared);
      if (!is_shared) copied_bytes_ += row.size();
    }
  });
}

uint64_t Selection::new_memory() const {
  return copied_bytes_ + is_copied_.size() * sizeof(Row) + numbering_->memory();
}

uint64_t Selection::memory() const {
  uint64_t total = new_memory();
  for (const Use& use : uses_) total += use.is_shared ? use.bytes : 0;
  return total;
}

Store Selection::make() {
  Store result{schema_, {}, {}};
  Storage& storage = result.storage;
  for (const Use& use : uses_) {
    if (!use.is_shared) continue;
    storage.segments.push_back(use.segment);
    storage.kept_alive.push_back(use.bytes);
    // Sealing a segment must take all of its rows, since other stores may need them later.
    if (use.end) storage.extents.push_back({use.segment->data(), use.end});
  }
  storage.is_view = !storage.segments.empty();
  uint8_t* next_copy = nullptr;
  if (copied_bytes_) {
    next_copy = storage.add_segment(copied_bytes_ + kPadding);
    storage.add_extent(next_copy, copied_bytes_);
    if (storage.is_view) storage.kept_alive.push_back(copied_bytes_);
  }
  storage.bytes = 0;
  for (const Use& use : uses_) storage.bytes += use.kept_bytes;
  numbering_->make_table(copied_bytes_ ? storage.segments.back().get() : nullptr);

  result.rows.reserve(is_copied_.size());
  for_each_kept(true, [&](const Selected& source, const Row* rows, size_t count) {
    uint64_t numbers[kAtOnce], places[kAtOnce];
    source.store->instance_numbers(rows, count, source.piece_starts, numbers);
    for (size_t i = 0; i < count; ++i) {
      numbers[i] = source.first_number + source.kept.place_of(numbers[i]);
    }
    const auto is_copied = is_copied_.cbegin() + result.rows.size();
    for (size_t i = 0; i < count; ++i) {
      if (is_copied[i])
        prefetch_start(rows[i]);
      else
        places[i] = numbering_->place_of(rows[i]);
    }
    for (size_t i = 0; i < count; ++i) {
      if (is_copied[i]) {
        uint8_t* const copy =
            std::exchange(next_copy, append(next_copy, rows[i].data(), rows[i].size()));
        store(copy, numbers[i]);
        result.rows.emplace_back(copy);
      } else {
        numbering_->set(places[i], numbers[i]);
        result.rows.push_back(rows[i]);
      }
    }
  });
  if (storage.is_view) storage.numbering = numbering_;
  return result;
}

}  // namespace fleetfeed
