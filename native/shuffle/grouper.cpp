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

struct Member {
  uint64_t sort_key, number;
  Row row;

  bool operator<(const Member& other) const {
    return std::tie(sort_key, number) < std::tie(other.sort_key, other.number);
  }
};

}  // namespace

Grouper::Grouper(std::shared_ptr<const Store> store, PieceStarts piece_starts, uint32_t key)
    : store_(std::move(store)), piece_starts_(std::move(piece_starts)) {
  by_key_.reserve(store_->rows.size());
  store_->scan([&](Row row) { by_key_.push_back({key_hash(*store_->schema, row, key), row}); });
  sort_by_key(by_key_);
}

// Calls visit(members, first number, bytes).
template <class Visit>
void Grouper::for_each_group(Visit visit) const {
  std::vector<Member> members;
  InterruptPoller poller;
  for (size_t next = 0; next < by_key_.size(); members.clear()) {
    uint64_t first_number = UINT64_MAX, bytes = 0;
    for (const uint64_t key = by_key_[next].key; next < by_key_.size() && by_key_[next].key == key;
         ++next) {
      if (next + kPrefetchRows < by_key_.size()) prefetch_start(by_key_[next + kPrefetchRows].row);
      const Row row = by_key_[next].row;
      members.push_back({0, store_->instance_number(row, piece_starts_), row});
      first_number = std::min(first_number, members.back().number);
      bytes += row.size();
      poller.advance(1);
    }
    if (kGroupHeaderSize + bytes > kMaxRowSize) {
      throw GroupTooLarge("a group has " + std::to_string(members.size()) + " rows of " +
                          std::to_string(bytes) + " bytes, and the limit is 1 GiB");
    }
    visit(members, first_number, bytes);
  }
}

std::vector<uint64_t> Grouper::first_numbers() const {
  std::vector<uint64_t> numbers;
  for_each_group([&](auto&, uint64_t first_number, size_t) { numbers.push_back(first_number); });
  return numbers;
}

Store Grouper::groups(std::shared_ptr<Schema> schema, const NumberSet& all_first_numbers,
                      std::optional<uint32_t> order) const {
  if (!schema->members) throw std::invalid_argument("the schema is not one of groups");
  if (order >= store_->schema->columns.size()) throw std::out_of_range("no such column");
  RowWriter writer(std::move(schema));
  for_each_group([&](std::vector<Member>& members, uint64_t first_number, size_t bytes) {
    if (order) {
      for (Member& member : members)
        member.sort_key = sort_key(*store_->schema, member.row, *order);
    }
    std::sort(members.begin(), members.end());
    writer.next_number = all_first_numbers.place_of(first_number).value();
    writer.write_group(bytes, [&](uint8_t* out) {
      for (const Member& member : members) {
        uint8_t* const copy = std::exchange(out, append(out, member.row.data(), member.row.size()));
        store(copy, store_->storage.number_of(member.row));
      }
    });
  });
  return writer.take();
}

Store members_of(const Store& groups) {
  if (!groups.schema->members) throw std::invalid_argument("the rows are not groups");
  Store members{groups.schema->members, empty_view(groups.storage), {}};
  members.storage.numbering = nullptr;  // Members hold their own numbers.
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
