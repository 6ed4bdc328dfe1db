// Rows in large blocks, with an index in reading order.
#pragma once

#include <functional>
#include <memory>

#include "pages.h"
#include "row.h"

namespace fleetfeed {

// Called now and then by a kernel that visits every row; it may throw to stop the kernel.
using Checkpoint = std::function<void()>;
constexpr size_t kRowsPerCheckpoint = 1 << 20;

// Immutable once built. Stores that differ only in order share their blocks.
struct Store {
  std::shared_ptr<const Schema> schema;
  std::vector<std::shared_ptr<Block>> blocks;
  PageVector<Row> rows;
  uint64_t row_bytes = 0;

  uint64_t memory() const { return row_bytes + rows.size() * sizeof(Row); }
};

// How many rows ahead a shuffled scan asks for memory.
constexpr size_t kPrefetchRows = 16;

inline void prefetch_header(Row row) { __builtin_prefetch(row.data() + kSizeAt); }

// The hardware follows a longer row by itself.
inline void prefetch_start(Row row) {
  for (size_t at = 0; at < 256; at += 64) __builtin_prefetch(row.data() + at);
}

template <class T>
struct Span {
  const T *first, *last;

  const T* begin() const { return first; }
  const T* end() const { return last; }
  size_t size() const { return last - first; }
};

// One instance as a parser read it, column by column.
struct Instance {
  Span<uint32_t> lengths;
  Span<uint64_t> ids;
  Span<float> floats;
  Span<uint8_t> text;
};

// Packs instances into rows. One thread uses one writer.
class RowWriter {
 public:
  explicit RowWriter(std::shared_ptr<const Schema> schema) { store_.schema = std::move(schema); }

  const Store& written() const { return store_; }

  void write(const Instance& instance, uint64_t number) {
    uint64_t id_bits = 1;
    uint32_t length_bits = 0, not_one = 0;
    for (uint64_t id : instance.ids) id_bits |= id;
    for (uint32_t length : instance.lengths) length_bits |= length, not_one |= length ^ 1;
    const unsigned id_width = byte_width(id_bits);
    const unsigned length_width = not_one ? byte_width(length_bits | 1) : 0;
    const size_t float_bytes = instance.floats.size() * sizeof(float);
    const size_t size = kHeaderSize + instance.lengths.size() * length_width +
                        instance.ids.size() * id_width + float_bytes + instance.text.size();
    if (size > kMaxRowSize) throw std::length_error("an instance is larger than 1 GiB");

    uint8_t* out = reserve(size);
    store_.rows.emplace_back(out);
    store_.row_bytes += size;
    store<uint64_t>(out, number);
    store<uint32_t>(out + kSizeAt, size);
    out[kWidthsAt] = id_width | length_width << 4;
    out += kHeaderSize;
    if (length_width) {
      for (uint32_t length : instance.lengths) store(out, length), out += length_width;
    }
    if (id_width == sizeof(uint64_t)) {
      out = append(out, instance.ids.begin(), instance.ids.size() * id_width);
    } else {
      for (uint64_t id : instance.ids) store(out, id), out += id_width;
    }
    out = append(out, instance.floats.begin(), float_bytes);
    append(out, instance.text.begin(), instance.text.size());
  }

 private:
  static constexpr size_t kFirstBlock = 64 << 10, kLargestBlock = 64 << 20;

  uint8_t* reserve(size_t size) {
    if (size + kPadding > room_) {
      room_ = std::max(size + kPadding, next_block_);
      next_block_ = std::min(4 * next_block_, kLargestBlock);
      next_ = store_.blocks.emplace_back(std::make_shared<Block>(room_))->data();
    }
    room_ -= size;
    next_ += size;
    return next_ - size;
  }

  Store store_;
  uint8_t* next_ = nullptr;
  size_t room_ = 0, next_block_ = kFirstBlock;
};

struct Run {
  size_t part, first, count;
};

// Strings runs of the parts' rows together, copying only the index. The runs cover every row.
inline Store concatenate(std::shared_ptr<const Schema> schema,
                         const std::vector<const Store*>& parts, const std::vector<Run>& runs,
                         const Checkpoint& checkpoint) {
  Store whole{std::move(schema), {}, {}, 0};
  size_t total = 0;
  for (const Store* part : parts) {
    if (part->schema != whole.schema) throw std::invalid_argument("the parts differ in schema");
    whole.blocks.insert(whole.blocks.end(), part->blocks.begin(), part->blocks.end());
    whole.row_bytes += part->row_bytes;
    total += part->rows.size();
  }
  whole.rows.reserve(total);
  for (const Run& run : runs) {
    const auto& rows = parts.at(run.part)->rows;
    if (run.first > rows.size() || run.count > rows.size() - run.first) {
      throw std::out_of_range("a run lies outside its part");
    }
    whole.rows.insert(whole.rows.end(), rows.begin() + run.first,
                      rows.begin() + run.first + run.count);
    checkpoint();
  }
  if (whole.rows.size() != total) throw std::invalid_argument("the runs do not cover the rows");
  return whole;
}

}  // namespace fleetfeed
