#include "shuffle/piles.h"

#include <set>

#include "shuffle/reorder.h"

namespace fleetfeed {

namespace {

constexpr size_t kKeySize = sizeof(uint64_t);

uint64_t hash_of(uint64_t key) { return xxh64(&key, sizeof key, 0); }

// The same rows by rising key. No sort is needed where the keys have no gaps.
PageVector<Row> ordered(PageVector<Row> rows, const PageVector<uint64_t>& keys) {
  if (rows.empty()) return rows;
  const auto [lowest, highest] = std::minmax_element(keys.begin(), keys.end());
  if (*highest - *lowest == rows.size() - 1) {
    PageVector<Row> placed(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) placed[keys[i] - *lowest] = rows[i];
    require_no_gap(placed);
    return placed;
  }
  PageVector<KeyedRow> entries(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) entries[i] = {keys[i] - *lowest, rows[i]};
  rows = {};
  return by_distinct_keys(entries);
}

std::pair<Store, PageVector<uint64_t>> read_with_keys(std::shared_ptr<const Schema> schema,
                                                      const SpillFile& file, Span<Block> blocks) {
  size_t count = 0, bytes = 0;
  for (const Block& block : blocks) {
    count += block.rows;
    bytes += block.bytes;
    file.announce_read(block);
  }
  Store store{std::move(schema), {}, {}};
  store.rows.reserve(count);
  // A row that is alone may be a giant group, whose memory must not be kept for the next pile.
  const size_t size = bytes + kPadding;
  store.storage.segments = {count == 1 ? std::make_shared<Segment>(size) : file.memory_for(size)};
  uint8_t* at = store.storage.segments[0]->data();
  store.storage.add_extent(at, bytes);
  PageVector<uint64_t> keys(file.has_keys() ? count : 0);
  InterruptPoller poller;
  for (const Block& block : blocks) {
    file.read(block, at, file.has_keys() ? &keys[store.rows.size()] : nullptr);
    for (size_t i = 0; i < block.rows; ++i, at += Row(at).size()) store.rows.emplace_back(at);
    poller.advance(block.rows);
  }
  return {std::move(store), std::move(keys)};
}

}  // namespace

PileWriter::PileWriter(std::shared_ptr<SpillFile> file, uint64_t last_key, size_t piles,
                       size_t block_bytes)
    : file_(std::move(file)),
      last_key_(last_key),
      keys_per_pile_(last_key / std::max<size_t>(piles, 2) + 1),  // One pile could overflow.
      block_bytes_(round_up(std::max(block_bytes, kKeySize), kKeySize)),
      memory_((last_key / keys_per_pile_ + 1) * block_bytes_) {
  // Piles fill at one rate. Their first blocks differ in size, so that the writes do not come in
  // bursts, during which the reading of further rows would stand still.
  const size_t count = memory_.size() / block_bytes_;
  for (size_t pile = 0; pile < count; ++pile) {
    uint8_t* const end = memory_.data() + (pile + 1) * block_bytes_;
    buffers_.push_back(Buffer::empty(end, block_bytes_ - block_bytes_ * pile / count));
  }
}

PileWriter::PileWriter(std::shared_ptr<SpillFile> file, std::vector<uint64_t> cuts,
                       size_t block_bytes)
    : PileWriter(std::move(file), UINT64_MAX, cuts.size() + 1, block_bytes) {
  cuts_ = std::move(cuts);
}

void PileWriter::add_by_position(const Store& store, const Permutation& permutation,
                                 const std::optional<PieceStarts>& piece_starts, uint64_t stride) {
  if (stride == 0) throw std::invalid_argument("the stride is 0");
  const auto visit = [&](size_t i, uint64_t position) {
    if (i + kPrefetchRows < store.rows.size()) prefetch_start(store.rows[i + kPrefetchRows]);
    add(store, store.rows[i], position / stride);
  };
  for_each_position(store, permutation, piece_starts, visit, rows_);
}

void PileWriter::add_by_hash(const Store& store, uint32_t column) {
  store.scan([&](Row row) { add(store, row, key_hash(*store.schema, row, column)); });
}

void PileWriter::finish(bool is_dense) {
  for (size_t pile = 0; pile < buffers_.size(); ++pile) flush(pile);
  if (!is_dense) return;
  // A sum stands for the index of all rows, which would show a gap but may not fit in memory.
  uint64_t expected = 0;
  InterruptPoller poller;
  for (uint64_t key = 0; key <= last_key_; ++key, poller.advance(1)) expected += hash_of(key);
  if (rows_ != last_key_ + 1 || sum_of_hashed_keys_ != expected) {
    throw InvalidRows("an instance is missing, or came twice");
  }
}

void PileWriter::add(const Store& source, Row row, uint64_t key) {
  if (key > last_key_) throw InvalidRows("a row lies beyond the last pile");
  rows_ += 1;
  sum_of_hashed_keys_ += hash_of(key);
  const size_t size = row.size();
  const size_t pile = cuts_.empty()
                          ? key / keys_per_pile_
                          : std::upper_bound(cuts_.begin(), cuts_.end(), key) - cuts_.begin();
  const uint64_t number = source.storage.number_of(row);
  if (size + kKeySize > block_bytes_) {
    if (number == row.number()) return file_->append(pile, row.data(), size, &key, 1);
    PageVector<uint8_t> alone(row.data(), row.data() + size);
    store(alone.data(), number);
    return file_->append(pile, alone.data(), size, &key, 1);
  }
  Buffer& buffer = buffers_[pile];
  const size_t room = reinterpret_cast<uint8_t*>(buffer.keys) - buffer.rows_end;
  if (size + kKeySize > room) flush(pile);
  uint8_t* const copy = buffer.rows_end;
  buffer.rows_end = append(copy, row.data(), size);
  store(copy, number);
  *--buffer.keys = key;
  // The hardware cannot follow hundreds of buffers, and this one's next row is a while away.
  prefetch(buffer.rows_end, 64);
  prefetch(buffer.rows_end, 128);
  prefetch(buffer.keys - 1, 0);
}

void PileWriter::flush(size_t pile) {
  Buffer& buffer = buffers_[pile];
  if (const size_t count = buffer.end - buffer.keys) {
    std::reverse(buffer.keys, buffer.end);
    file_->append(pile, buffer.start, buffer.rows_end - buffer.start, buffer.keys, count);
  }
  buffer = Buffer::empty(reinterpret_cast<uint8_t*>(buffer.end), block_bytes_);
}

Store read_blocks(std::shared_ptr<const Schema> schema, const SpillFile& file, Span<Block> blocks,
                  bool by_key) {
  auto [store, keys] = read_with_keys(std::move(schema), file, blocks);
  if (by_key && file.has_keys()) store.rows = ordered(std::move(store.rows), keys);
  return std::move(store);
}

bool divide_pile(std::shared_ptr<const Schema> schema, std::shared_ptr<SpillFile> file,
                 Span<Block> blocks, KeyColumn column) {
  constexpr size_t kSamples = 64, kBlockBytes = 64 << 10;
  const auto for_each_row = [&](auto visit) {
    for (const Block& block : blocks) {
      const auto [store, keys] = read_with_keys(schema, *file, {&block, &block + 1});
      for (size_t i = 0; i < store.rows.size(); ++i) {
        const Row row = store.rows[i];
        visit(store, row, column ? key_hash(*schema, row, *column) : keys.at(i));
      }
    }
  };
  uint64_t total = 0, seen = 0, samples = 0, lowest = UINT64_MAX, highest = 0;
  for (const Block& block : blocks) total += block.bytes;
  // Keys are sampled by their bytes, and each gets a pile to itself, so the heavy ones stand alone.
  std::set<uint64_t> cuts;
  for_each_row([&](const Store&, Row row, uint64_t key) {
    lowest = std::min(lowest, key), highest = std::max(highest, key);
    const uint64_t due = (seen += row.size()) * kSamples / total;
    if (std::exchange(samples, due) != due) cuts.insert({key, key + 1});
  });
  if (lowest >= highest) return false;
  PileWriter writer(file, {cuts.begin(), cuts.end()}, kBlockBytes);
  for_each_row([&](const Store& store, Row row, uint64_t key) { writer.add(store, row, key); });
  writer.finish(false);
  return true;
}

}  // namespace fleetfeed
