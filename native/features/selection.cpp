// A selected row's number is its old number's place among those kept, found whenever it is needed.
#include "features/selection.h"

#include <unordered_map>

namespace fleetfeed {

namespace {

class SelectionNumbering : public Numbering {
 public:
  struct Source {
    std::shared_ptr<const Numbering> numbering;
    PieceStarts piece_starts;
    std::shared_ptr<const NumberSet> kept;
    uint64_t first_number;

    uint64_t find(Row row) const {
      const uint64_t old = numbering ? numbering->find(row) : row.number();
      if (old == kNone) return kNone;
      const auto place = kept->place_of(instance_number(old, piece_starts));
      return place ? first_number + *place : kNone;
    }
  };
  using Sources = std::vector<std::shared_ptr<const Source>>;

  SelectionNumbering(const Segments& segments, std::vector<Sources> sources_by_segment)
      : finder_(segments), sources_by_segment_(std::move(sources_by_segment)) {}

  uint64_t find(Row row) const override {
    for (const auto& source : sources_by_segment_[finder_.index_of(row.data())]) {
      if (const uint64_t number = source->find(row); number != kNone) return number;
    }
    return kNone;
  }

 private:
  const SegmentFinder finder_;
  const std::vector<Sources> sources_by_segment_;
};

}  // namespace

Store select_rows(std::shared_ptr<Schema> schema, const std::vector<Selected>& sources) {
  Store result{std::move(schema), empty_view({}), {}};
  Storage& storage = result.storage;
  std::unordered_map<const Segment*, size_t> segment_indices;
  std::vector<SelectionNumbering::Sources> sources_by_segment;
  uint64_t numbers = 0;
  InterruptPoller poller;
  for (const auto& [store, piece_starts, kept] : sources) {
    const Storage& own = store->storage;
    const auto source = std::make_shared<const SelectionNumbering::Source>(
        SelectionNumbering::Source{own.numbering, piece_starts, kept, numbers});
    numbers += kept->size();
    for (const auto& segment : own.segments) {
      const auto [entry, is_new] = segment_indices.emplace(segment.get(), storage.segments.size());
      if (is_new) storage.segments.push_back(segment), sources_by_segment.emplace_back();
      sources_by_segment[entry->second].push_back(source);
    }
    storage.extents.insert(storage.extents.end(), own.extents.begin(), own.extents.end());
    const PageVector<Row>& rows = store->rows;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (i + kPrefetchRows < rows.size()) prefetch_header(rows[i + kPrefetchRows]);
      if (source->find(rows[i]) != Numbering::kNone)
        storage.bytes += result.rows.emplace_back(rows[i]).size();
      poller.advance(1);
    }
  }
  storage.numbering = std::make_shared<SelectionNumbering>(storage.segments, sources_by_segment);
  return result;
}

bool have_a_row_in_common(const Store& earlier, const Store& later) {
  const Segments& segments = earlier.storage.segments;
  const Numbering* const numbering = earlier.storage.numbering.get();
  if (segments.empty()) return false;
  const SegmentFinder finder(segments);
  InterruptPoller poller;
  return std::any_of(later.rows.begin(), later.rows.end(), [&](Row row) {
    poller.advance(1);
    const Segment& nearest = *segments[finder.index_of(row.data())];
    const bool lies_there = uintptr_t(row.data()) - uintptr_t(nearest.data()) < nearest.size();
    return lies_there && (!numbering || numbering->find(row) != Numbering::kNone);
  });
}

}  // namespace fleetfeed
