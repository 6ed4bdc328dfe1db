#include "shuffle/join.h"

#include "shuffle/splicer.h"

namespace fleetfeed {

namespace {

constexpr size_t kAtOnce = JoinTable::kAtOnce, kAhead = 4 * kPrefetchRows;

// The keys of a few consecutive rows.
struct Keys {
  const Row* rows;
  size_t count;
  std::string_view of[kAtOnce];
  JoinKey::State states[kAtOnce];
};

// Calls visit(keys), which returns how many of those rows it took. Returns where that ended.
template <class Visit>
size_t for_each_few(const Store& store, size_t first, size_t last, const JoinKey& key,
                    Visit visit) {
  if (store.schema.get() != &key.schema()) throw std::invalid_argument("the key is of other rows");
  if (first > last || last > store.rows.size()) throw std::out_of_range("no such rows");
  AppendBuffer<uint8_t> bytes;
  InterruptPoller poller;
  for (Keys keys; first < last; poller.advance(kAtOnce)) {
    keys.rows = &store.rows[first], keys.count = std::min(kAtOnce, last - first);
    size_t ends[kAtOnce + 1];
    ends[0] = 0;
    bytes.clear();
    for (size_t i = 0; i < keys.count; ++i) {
      if (first + i + kAhead < last) prefetch_header(keys.rows[i + kAhead]);
      keys.states[i] = key.read(keys.rows[i], bytes);
      ends[i + 1] = bytes.size();
    }
    for (size_t i = 0; i < keys.count; ++i) keys.of[i] = key.text_in(bytes, ends[i], ends[i + 1]);
    const size_t taken = visit(keys);
    first += taken;
    if (taken < keys.count) break;
  }
  return first;
}

Field field_of(std::string_view key) {
  return {reinterpret_cast<const uint8_t*>(key.data()), uint32_t(key.size()), 1};
}

[[noreturn, gnu::cold]] void refuse(BadKey::Problem problem, std::string_view key) {
  throw BadKey{problem, std::string(key)};
}

bool has_room(const RowWriter& writer, size_t room) {
  return writer.written().storage.bytes <= room;
}

}  // namespace

Made make_entries(const Stretch& right, const JoinKey& key, const PieceStarts& piece_starts,
                  const std::vector<uint32_t>& columns, std::shared_ptr<const Schema> schema) {
  if (columns.size() + 1 != schema->columns.size()) throw std::invalid_argument("wrong columns");
  const Store& store = *right.store;
  RowWriter writer(std::move(schema));
  writer.reserve(right.last - right.first, right.room);
  Fields all, kept(columns.size() + 1);
  const size_t last = for_each_few(store, right.first, right.last, key, [&](const Keys& keys) {
    uint64_t numbers[kAtOnce];
    store.instance_numbers(keys.rows, keys.count, piece_starts, numbers);
    size_t i = 0;
    for (; i < keys.count && has_room(writer, right.room); ++i) {
      if (keys.states[i] == JoinKey::kAbsent) continue;
      split(*store.schema, keys.rows[i], all);
      for (size_t place = 0; place < columns.size(); ++place) kept[place] = all.at(columns[place]);
      kept.back() = field_of(keys.of[i]);
      writer.next_number = keys.states[i] == JoinKey::kDoubtful ? 0 : numbers[i];
      writer.write(kept);
    }
    return i;
  });
  return {writer.finish(), last};
}

Store make_questions(const Store& left, const JoinKey& key, uint64_t number,
                     std::shared_ptr<const Schema> schema) {
  if (schema->columns.size() != 1) throw std::invalid_argument("wrong columns");
  RowWriter writer(std::move(schema));
  Fields fields(1);
  for_each_few(left, 0, left.rows.size(), key, [&](const Keys& keys) {
    for (size_t i = 0; i < keys.count; ++i) {
      if (keys.states[i] == JoinKey::kAbsent) continue;
      fields[0] = field_of(keys.of[i]);
      writer.next_number = number;
      writer.write(fields);
    }
    return keys.count;
  });
  return writer.finish();
}

size_t answer(const JoinTable& table, const Store& questions, size_t first, size_t room,
              RowWriter& writer) {
  if (&writer.schema() != &table.schema()) throw std::invalid_argument("wrong columns");
  const uint32_t key_index = JoinTable::key_index_of(*questions.schema);
  const PageVector<Row>& rows = questions.rows;
  InterruptPoller poller;
  for (; first < rows.size() && has_room(writer, room); poller.advance(kAtOnce)) {
    const size_t count = std::min(kAtOnce, rows.size() - first);
    std::string_view keys[kAtOnce];
    for (size_t i = 0; i < count; ++i) keys[i] = JoinTable::key_of(rows[first + i], key_index);
    Row found[kAtOnce];
    table.find(keys, count, Row(), found);
    for (size_t i = 0; i < count && has_room(writer, room); ++i, ++first) {
      if (found[i].data()) writer.copy(found[i], rows[first].number());
    }
  }
  return first;
}

Made join(const Stretch& left, const JoinKey& key, const JoinTable& table, const Store& defaults,
          std::shared_ptr<const Schema> schema) {
  if (defaults.schema.get() != &table.schema()) throw std::invalid_argument("wrong defaults");
  const Store& store = *left.store;
  const Row fallback = defaults.rows.empty() ? Row() : defaults.rows[0];
  RowWriter writer(std::move(schema));
  writer.reserve(left.last - left.first, left.room);
  Splicer splicer(*store.schema, table.schema(), writer);
  const size_t last = for_each_few(store, left.first, left.last, key, [&](const Keys& keys) {
    Row found[kAtOnce];
    // No entry has the empty key of a row without one.
    table.find(keys.of, keys.count, fallback, found);
    uint64_t numbers[kAtOnce];
    for (size_t i = 0; i < keys.count; ++i) {
      if (!found[i].data()) refuse(BadKey::kUnmatched, keys.of[i]);
      if (keys.states[i] == JoinKey::kDoubtful && found[i].data() != fallback.data()) {
        refuse(BadKey::kDoubtful, keys.of[i]);
      }
      numbers[i] = keys.rows[i].number();
    }
    if (store.storage.numbering) store.storage.numbering->find(keys.rows, keys.count, numbers);
    return splicer.write(keys.rows, found, numbers, keys.count, left.room);
  });
  return {writer.finish(), last};
}

}  // namespace fleetfeed
