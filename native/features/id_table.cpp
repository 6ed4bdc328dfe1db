#include "features/id_table.h"

#include <random>

namespace fleetfeed {
namespace {

// A second bucket is a branch that guesses wrong, so a table that fits in a cache is kept sparse.
constexpr size_t kSparseEntries = 4096;

size_t most_ids(size_t entries) { return entries / 4 * (entries < kSparseEntries ? 1 : 3); }

size_t entries_for(size_t ids) {
  return std::max(2 * ids, std::clamp<size_t>(4 * ids, 16, kSparseEntries));
}

}  // namespace

IdTable::IdTable(size_t expected_ids, bool is_wide, const WatchMemory& watch)
    : salt_(uint64_t{std::random_device()()} * 0x100000001),
      buckets_(Narrow(entries_for(is_wide ? 0 : expected_ids), salt_, watch)) {
  if (is_wide) buckets_ = Wide(entries_for(expected_ids), salt_, watch);
}

size_t IdTable::memory_for(size_t ids, bool is_wide) {
  size_t entries = entries_for(0);
  while (most_ids(entries) < ids) entries *= 2;
  return entries * (is_wide ? Wide::kEntryBytes : Narrow::kEntryBytes);
}

size_t IdTable::entries() const {
  return std::visit([](const auto& buckets) { return buckets.entries(); }, buckets_);
}

size_t IdTable::size() const {
  return std::visit([](const auto& buckets) { return buckets.size(); }, buckets_);
}

void IdTable::add(const int64_t* ids, size_t count, const int64_t* amounts,
                  const MakeRoom& make_room) {
  for (size_t done = 0;; make_room ? make_room() : grow()) {
    const auto add_more = [&](auto& buckets) {
      const size_t most = most_ids(buckets.entries());
      if (!amounts) return buckets.add(ids, done, count, most, [](size_t) { return 1; });
      return buckets.add(ids, done, count, most, [=](size_t i) { return amounts[i]; });
    };
    if ((done = std::visit(add_more, buckets_)) == count) return;
  }
}

void IdTable::look_up(const int64_t* ids, size_t count, int64_t* numbers) const {
  std::visit([&](const auto& buckets) { buckets.look_up(ids, count, numbers); }, buckets_);
}

// Entries are gathered first, since a branch on each would guess wrong too often.
void IdTable::for_each_part(uint64_t least, const VisitPart& visit, Section section) const {
  constexpr size_t kPart = 1024;
  int64_t ids[kPart], numbers[kPart];
  size_t count = 0;
  least = std::max<uint64_t>(least, 1);
  const auto gather = [&](uint64_t id, uint64_t number) {
    ids[count] = id;
    numbers[count] = number;
    if ((count += number >= least) == kPart) visit(ids, numbers, std::exchange(count, 0));
  };
  std::visit([&](const auto& buckets) { buckets.for_each(section, gather); }, buckets_);
  visit(ids, numbers, count);
}

// The buckets have refused an id, so they are full or else too narrow.
bool IdTable::is_too_narrow() const { return !is_wide() && size() < most_ids(entries()); }

void IdTable::grow() {
  if (is_too_narrow()) return move_to<Wide>(entries());
  is_wide() ? move_to<Wide>(2 * entries()) : move_to<Narrow>(2 * entries());
}

void IdTable::clear() {
  if (!is_too_narrow()) return std::visit([](auto& buckets) { buckets.clear(); }, buckets_);
  const size_t fewer = entries() / 2;
  buckets_ = Narrow(0, salt_);  // The old memory goes first.
  buckets_ = Wide(fewer, salt_);
}

template <class Buckets>
void IdTable::move_to(size_t entries) {
  Buckets moved(entries, salt_);
  for_each_part(1, [&](const int64_t* ids, const int64_t* numbers, size_t count) {
    moved.add(ids, 0, count, SIZE_MAX, [=](size_t i) { return numbers[i]; });
  });
  buckets_ = std::move(moved);
}

}  // namespace fleetfeed
