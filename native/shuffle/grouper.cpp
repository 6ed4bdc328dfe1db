// XXH64 gives no two ids the same hash, so sorting by it brings each group together.
#include "shuffle/grouper.h"

#include "core/writer.h"
#include "shuffle/routing.h"

namespace fleetfeed {

namespace {

// Rises with a signed id or a float. NaN comes last.
uint64_t sort_key(const Schema& schema, Row row, uint32_t column) {
  const Field field = single_value(schema, row, column);
  if (schema.columns[column].kind == kId) return field.id(0) ^ uint64_t { 1 } << 63;
  const float value = field.real(0);
  if (value != value) return UINT64_MAX;
  const uint64_t zero = uint64_t{1} << 31, magnitude = field.float_bits(0) & (zero - 1);
  return value < 0 ? zero - magnitude : zero + magnitude;
}

}  // namespace

Grouper::Grouper(std::shared_ptr<const Store> store, PieceStarts piece_starts, uint32_t key)
    : store_(std::move(store)), piece_starts_(std::move(piece_starts)), key_(key) {
  by_key_.reserve(store_->rows.size());
  store_->scan([&](Row row) { by_key_.push_back({key_hash(*store_->schema, row, key), row}); });
  sort_by_key(by_key_);
}

// Calls visit(first member, end of the members, first number, bytes).
template <class Visit>
void Grouper::for_each_group(Visit visit) {
  KeyedRow* const end = by_key_.data() + by_key_.size();
  InterruptPoller poller;
  for (KeyedRow *first = by_key_.data(), *last; first != end; first = last) {
    uint64_t first_number = UINT64_MAX, bytes = 0;
    for (last = first; last != end && last->key == first->key; ++last) {
      if (size_t(end - last) > kPrefetchRows) prefetch_start(last[kPrefetchRows].row);
      first_number = std::min(first_number, store_->instance_number(last->row, piece_starts_));
      bytes += last->row.size();
      poller.advance(1);
    }
    if (kGroupHeaderSize + bytes > kMaxRowSize) {
      throw GroupTooLarge("the " + std::to_string(last - first) + " rows with the key " +
                          key_text(*store_->schema, first->row, key_) + " take " +
                          std::to_string(bytes) + " bytes, and a group may have 1 GiB");
    }
    visit(first, last, first_number, bytes);
  }
}

std::vector<uint64_t> Grouper::first_numbers() {
  std::vector<uint64_t> numbers;
  for_each_group([&](auto, auto, uint64_t number, size_t) { numbers.push_back(number); });
  return numbers;
}

Store Grouper::groups(std::shared_ptr<Schema> schema, const NumberSet& all_first_numbers,
                      std::optional<uint32_t> order) {
  if (!schema->members) throw std::invalid_argument("the schema is not one of groups");
  if (order >= store_->schema->columns.size()) throw std::out_of_range("no such column");
  RowWriter writer(std::move(schema));
  const auto number_of = [&](Row row) { return store_->instance_number(row, piece_starts_); };
  for_each_group([&](KeyedRow* first, KeyedRow* last, uint64_t first_number, size_t bytes) {
    // The members are sorted where they are, so that a large group takes no more memory.
    for (KeyedRow* each = first; each != last; ++each) {
      each->key = order ? sort_key(*store_->schema, each->row, *order) : number_of(each->row);
    }
    std::sort(first, last, [&](const KeyedRow& a, const KeyedRow& b) {
      return a.key != b.key ? a.key < b.key : number_of(a.row) < number_of(b.row);
    });
    if (!all_first_numbers.has(first_number)) throw std::logic_error("a group has no number");
    writer.next_number = all_first_numbers.place_of(first_number);
    writer.write_group(bytes, [&](uint8_t* out) {
      for (const KeyedRow* each = first; each != last; ++each) {
        const Row row = each->row;
        uint8_t* const copy = std::exchange(out, append(out, row.data(), row.size()));
        store(copy, store_->storage.number_of(row));
      }
    });
  });
  by_key_ = {};
  return writer.finish();
}

Store members_of(const Store& groups) {
  if (!groups.schema->members) throw std::invalid_argument("the rows are not groups");
  Store members{groups.schema->members, {}, {}};  // They hold their own numbers.
  members.storage.segments = groups.storage.segments;
  members.storage.extents = groups.storage.extents;
  members.storage.is_view = true;
  InterruptPoller poller;
  for (Row group : groups.rows) {
    for_each_member(*groups.schema, group, [&](Row member) {
      members.storage.bytes += members.rows.emplace_back(member).size();
      poller.advance(1);
    });
  }
  return members;
}

}  // namespace fleetfeed
