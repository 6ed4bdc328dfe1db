// Merging the rows that share an instance id.
#pragma once

#include "core/sort.h"
#include "core/writer.h"
#include "shuffle/routing.h"

namespace fleetfeed {

struct Dropped {
  uint64_t wrong_size_groups = 0, conflicting_groups = 0, rows = 0;
};

class Merger {
 public:
  // A `group_size` of 0 accepts every group.
  Merger(const Store& store, Numbering numbering, uint32_t key, uint64_t group_size)
      : store_(store),
        schema_(*store.schema),
        numbering_(std::move(numbering)),
        key_(key),
        group_size_(group_size),
        writer_(store.schema) {}

  // A merged row has the number of its group's first.
  std::pair<Store, Dropped> run(const Checkpoint& checkpoint) && {
    InterruptPoller poller(checkpoint);
    PageVector<KeyedRow> entries;
    entries.reserve(store_.rows.size());
    Row row;
    for (Scan scan(store_.storage); scan.take(&row, 1); poller.advance(1)) {
      entries.push_back({key_hash(schema_, row, key_), row});
    }
    store_.require_scanned(entries.size());
    sort_by_key(entries, checkpoint);
    KeyedRow* const end = entries.data() + entries.size();
    for (KeyedRow *first = entries.data(), *last = first; first != end; first = last) {
      for (; last != end && last->key == first->key; ++last) {
        if (size_t(end - last) > kPrefetchRows) prefetch_start(last[kPrefetchRows].row);
      }
      merge_equal_hashes(first, last);
      poller.advance(last - first);
    }
    return {writer_.take(), dropped_};
  }

 private:
  // Nearly always these have one id.
  void merge_equal_hashes(KeyedRow* first, KeyedRow* end) {
    std::sort(first, end, [this](const KeyedRow& a, const KeyedRow& b) {
      return std::pair(id_of(a.row), numbering_(a.row)) <
             std::pair(id_of(b.row), numbering_(b.row));
    });
    for (KeyedRow* last = first; first != end; first = last) {
      const std::string_view id = id_of(first->row);
      while (++last != end && id_of(last->row) == id) {
      }
      merge({first, last});
    }
  }

  std::string_view id_of(Row row) const {
    const Field id = find_field(schema_, row, key_);
    return {reinterpret_cast<const char*>(id.at), id.count};
  }

  void merge(Span<KeyedRow> group) {
    if (group_size_ && group.size() != group_size_) return drop(group, dropped_.wrong_size_groups);
    split(schema_, group.first->row, merged_);
    for (const KeyedRow* entry = group.first + 1; entry != group.last; ++entry) {
      split(schema_, entry->row, fields_);
      for (size_t i = 0; i < fields_.size(); ++i) {
        if (!absorb(schema_.columns[i], fields_[i], merged_[i])) {
          return drop(group, dropped_.conflicting_groups);
        }
      }
    }
    writer_.next_number = group.first->row.number();
    writer_.write(merged_);
  }

  // False if both have values in a sparse slot.
  static bool absorb(const Column& column, Field later, Field& merged) {
    if (column.kind == kText) return true;
    if (!column.sparse()) {
      if (has_non_zero(column.kind, later)) merged = later;
    } else if (is_absent(column.kind, merged)) {
      if (later.count) merged = later;
    } else if (!is_absent(column.kind, later)) {
      return false;
    }
    return true;
  }

  static bool is_absent(Kind kind, Field field) {
    if (field.count != 1) return field.count == 0;
    return kind == kId ? field.id(0) == 0 : field.real(0) == 0;
  }

  static bool has_non_zero(Kind kind, Field field) {
    for (size_t i = 0; i < field.count; ++i) {
      if (kind == kId ? field.id(i) != 0 : !is_negligible(field.real(i))) return true;
    }
    return false;
  }

  void drop(Span<KeyedRow> group, uint64_t& groups) { groups += 1, dropped_.rows += group.size(); }

  const Store& store_;
  const Schema& schema_;
  const Numbering numbering_;
  const uint32_t key_;
  const uint64_t group_size_;
  RowWriter writer_;
  Fields merged_, fields_;
  Dropped dropped_;
};

}  // namespace fleetfeed
