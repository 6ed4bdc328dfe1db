#include "features/selection.h"

#include <unordered_set>

#include "features/address_numbering.h"

namespace fleetfeed {

namespace {

template <class Visit>
void for_each_in_order(const Store& store, Visit visit) {
  const PageVector<Row>& rows = store.rows;
  InterruptPoller poller;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kPrefetchRows < rows.size()) prefetch_header(rows[i + kPrefetchRows]);
    visit(rows[i]);
    poller.advance(1);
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
  for_each_in_order(*source.store, [&](Row row) {
    if (source.kept.has(source.old_number(row))) writer.copy(row, source.new_number(row));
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
  find_copies();
}

void Selection::survey(size_t index) {
  const Selected& source = sources_[index];
  const Storage& storage = source.store->storage;
  std::vector<uint64_t> own_bytes(uses_.size());
  for_each_in_order(*source.store, [&](Row row) {
    const size_t segment = finder_->index_of(row.data());
    own_bytes[segment] += row.size();
    is_kept_.push_back(source.kept.has(source.old_number(row)));
    if (!is_kept_.back()) return;
    Use& use = uses_[segment];
    use.first_kept = use.kept_bytes ? std::min(use.first_kept, row.data()) : row.data();
    use.last_kept = use.kept_bytes ? std::max(use.last_kept, row.data()) : row.data();
    use.kept_bytes += row.size();
    bytes_ += row.size();
    least_row_size_ = std::min(least_row_size_, row.size());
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

// Calls visit(source, row).
template <class Visit>
void Selection::for_each_kept(Visit visit) const {
  auto is_kept = is_kept_.begin();
  for (const Selected& source : sources_) {
    for_each_in_order(*source.store, [&](Row row) {
      if (*is_kept++) visit(source, row);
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
  for_each_kept([&](const Selected&, Row row) {
    is_copied_.push_back(!uses_[finder_->index_of(row.data())].is_shared || !numbering_->add(row));
    if (is_copied_.back()) copied_bytes_ += row.size();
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
  storage.bytes = bytes_;
  numbering_->make_table(copied_bytes_ ? storage.segments.back().get() : nullptr);

  result.rows.reserve(is_copied_.size());
  for_each_kept([&](const Selected& source, Row row) {
    if (is_copied_[result.rows.size()]) {
      uint8_t* const copy = std::exchange(next_copy, append(next_copy, row.data(), row.size()));
      store(copy, source.new_number(row));
      result.rows.emplace_back(copy);
    } else {
      numbering_->set(row, source.new_number(row));
      result.rows.push_back(row);
    }
  });
  if (storage.is_view) storage.numbering = numbering_;
  return result;
}

}  // namespace fleetfeed
