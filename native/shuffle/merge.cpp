// Rows are sorted by the hash of their id, and each group is merged by Paddle's rules.
#include "shuffle/merge.h"

#include "core/sort.h"
#include "core/writer.h"
#include "shuffle/routing.h"

namespace fleetfeed {

namespace {

// Paddle's files mark an empty sparse slot by a single zero.
bool is_absent(Kind kind, Field field) {
  if (field.count != 1 || kind == kText) return field.count == 0;
  return kind == kId ? field.id(0) == 0 : field.real(0) == 0;
}

bool has_non_zero(Kind kind, Field field) {
  if (kind == kText) return strings_in(field.text()) != field.count;
  for (size_t i = 0; i < field.count; ++i) {
    if (kind == kId ? field.id(i) != 0 : !is_negligible(field.real(i))) return true;
  }
  return false;
}

// A line's fields come from a group's first row, and a dense slot from the last in which it is not
// zero. Returns false if two rows have values in the same sparse slot.
bool merge_group(const Schema& schema, Span<KeyedRow> group, Fields& merged, Fields& later) {
  split(schema, group.first->row, merged);
  for (const KeyedRow* entry = group.first + 1; entry != group.last; ++entry) {
    split(schema, entry->row, later);
    for (size_t i = 0; i < later.size(); ++i) {
      const Column& column = schema.columns[i];
      if (column.is_line_field()) continue;
      if (!column.sparse() && column.strings != 0u) {
        if (has_non_zero(column.kind, later[i])) merged[i] = later[i];
      } else if (is_absent(column.kind, merged[i])) {
        if (later[i].count) merged[i] = later[i];
      } else if (!is_absent(column.kind, later[i])) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

std::tuple<Store, uint64_t, uint64_t, uint64_t> merge(const Store& store,
                                                      const PieceStarts& piece_starts,
                                                      uint32_t id_column, uint64_t group_size) {
  const Schema& schema = *store.schema;
  PageVector<KeyedRow> entries;
  entries.reserve(store.rows.size());
  store.scan([&](Row row) { entries.push_back({key_hash(schema, row, id_column), row}); });
  sort_by_key(entries);

  const auto id_of = [&](const KeyedRow& entry) {
    return find_field(schema, entry.row, id_column).text();
  };
  const auto by_id_and_number = [&](const KeyedRow& a, const KeyedRow& b) {
    return std::pair(id_of(a), store.instance_number(a.row, piece_starts)) <
           std::pair(id_of(b), store.instance_number(b.row, piece_starts));
  };
  uint64_t wrong_size_groups = 0, conflicting_groups = 0, dropped_rows = 0;
  RowWriter writer(store.schema);
  Fields merged, scratch;
  InterruptPoller poller;
  KeyedRow *const end = entries.data() + entries.size(), *hash_end = entries.data();
  for (KeyedRow *first = entries.data(), *last; first != end; first = last) {
    // Different ids can have one hash, so the rows of each hash are sorted once more.
    if (first == hash_end) {
      for (; hash_end != end && hash_end->key == first->key; ++hash_end) {
        if (size_t(end - hash_end) > kPrefetchRows) prefetch_start(hash_end[kPrefetchRows].row);
      }
      std::sort(first, hash_end, by_id_and_number);
    }
    const std::string_view id = id_of(*first);
    last = std::find_if(first + 1, hash_end,
                        [&](const KeyedRow& entry) { return id_of(entry) != id; });
    const Span<KeyedRow> group{first, last};
    const bool has_right_size = group_size == 0 || group.size() == group_size;
    if (has_right_size && merge_group(schema, group, merged, scratch)) {
      writer.next_number = store.storage.number_of(first->row);
      writer.write(merged);
    } else {
      wrong_size_groups += !has_right_size;
      conflicting_groups += has_right_size;
      dropped_rows += group.size();
    }
    poller.advance(group.size());
  }
  return {writer.take(), wrong_size_groups, conflicting_groups, dropped_rows};
}

}  // namespace fleetfeed
