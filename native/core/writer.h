// Packs instances into rows.
#pragma once

#include "core/fields.h"
#include "core/packing.h"
#include "core/store.h"

namespace fleetfeed {

// A writer is not thread-safe, so each loading thread has its own.
class RowWriter {
 public:
  uint64_t next_number = 0;
  uint64_t rows_to_skip = 0;  // For reading again a piece whose first rows were written before.

  // `drop_zeros` removes the zeros of sparse columns, and puts one into a column left empty.
  explicit RowWriter(std::shared_ptr<const Schema> schema, bool drop_zeros = false)
      : drop_zeros_(drop_zeros), store_{std::move(schema), {}, {}} {}

  const Schema& schema() const { return *store_.schema; }
  const Store& written() const { return store_; }

  // Makes room for that many rows at once, which then get huge pages from the start.
  void reserve(size_t rows, size_t bytes) {
    store_.rows.reserve(rows);
    room_for(bytes);
  }

  // Returns the rows written since the last call. Later segments are small, so that a caller who
  // streams rows can free their memory soon after reading them.
  Store take() {
    Store taken = std::exchange(store_, {store_.schema, {}, {}});
    if (!taken.storage.segments.empty()) store_.storage.segments = {taken.storage.segments.back()};
    // Another thread may read a little past the last row taken, so later rows leave a gap.
    if (!taken.rows.empty()) advance(kPadding);
    largest_segment_ = kStreamingSegment;
    return taken;
  }

  // The same for the last time.
  Store finish() {
    if (const Segments& segments = store_.storage.segments; !segments.empty()) {
      segments.back()->trim(next_ - segments.back()->data() + kPadding);
    }
    room_ = 0;
    return std::exchange(store_, {store_.schema, {}, {}});
  }

  // Forgets the rows written, and writes the next ones over them.
  void clear() {
    const Segments old = take().storage.segments;
    next_segment_ = kStreamingSegment;
    room_ = 0;
    // Rows that were taken earlier may still be in use.
    if (!old.empty() && old.back()->size() == kStreamingSegment && old.back().use_count() == 2) {
      next_ = old.back()->data();
      room_ = kStreamingSegment;
    } else {
      store_.storage.segments.clear();
    }
  }

  Row copy(Row row, uint64_t number) {
    uint8_t* const out = room_for(row.size());
    append(advance(row.size()), row.data(), row.size());
    store(out, number);
    store_.storage.add_extent(out, row.size());
    return store_.rows.emplace_back(out);
  }

  void copy_all(const Store& source) {
    InterruptPoller poller;
    for (Row row : source.rows) {
      copy(row, source.storage.number_of(row));
      poller.advance(1);
    }
  }

  void copy_renumbered(const Store& source) {
    InterruptPoller poller;
    for (Row row : source.rows) {
      copy(row, next_number++);
      poller.advance(1);
    }
  }

  void write(const Instance& instance) {
    if (!drop_zeros_) return pack(instance);
    const uint32_t* lengths = instance.lengths.begin();
    const uint8_t* values[] = {reinterpret_cast<const uint8_t*>(instance.ids.begin()),
                               reinterpret_cast<const uint8_t*>(instance.floats.begin()),
                               instance.text.begin()};
    fields_.clear();
    for (const Column& column : schema().columns) {
      const uint32_t count = column.ragged() ? *lengths++ : column.width;
      fields_.push_back({values[column.kind], count, kValueSize[column.kind]});
      values[column.kind] += fields_.back().size();
    }
    write(fields_);
  }

  void write(const Fields& fields) {
    buffer_.clear();
    for (size_t index = 0; index < fields.size(); ++index) {
      const Column& column = schema().columns[index];
      const Field field = fields[index];
      const bool drops = drop_zeros_ && column.sparse();
      uint32_t count = field.count;
      if (column.kind == kId) {
        count = copy(buffer_.ids, count, drops, [&](size_t i) { return field.id(i); });
      } else if (column.kind == kFloat) {
        count = copy(buffer_.floats, count, drops, [&](size_t i) { return field.real(i); });
      } else {
        append(buffer_.text.extend(count), field.at, count);
      }
      if (column.ragged()) buffer_.lengths.push_back(count);
    }
    pack(buffer_.view());
  }

  // Writes the header of a row that has `rest` more bytes, and returns where it ends.
  uint8_t* begin_row(size_t rest, RowForm form) {
    const bool is_short = kLongSizeAt + rest >= kHeaderSize && kLongSizeAt + rest <= UINT8_MAX;
    const size_t size = (is_short ? kLongSizeAt : kHeaderSize) + rest;
    if (size > kMaxRowSize) throw std::length_error("an instance is larger than 1 GiB");
    uint8_t* const out = room_for(size);
    advance(size);
    store_.rows.emplace_back(out);
    store_.storage.add_extent(out, size);
    store<uint64_t>(out, next_number++);
    out[kSizeAt] = is_short ? size : 0;
    out[kFormAt] = form.byte;
    store<uint32_t>(out + kLongSizeAt, size);
    return out + size - rest;
  }

  // Writes a group of `bytes` of members. `fill` puts them at the address that it is given.
  template <class Fill>
  void write_group(size_t bytes, Fill fill) {
    uint8_t* const out = begin_row(sizeof(uint32_t) + bytes, RowForm(1, sizeof(uint32_t), false));
    store<uint32_t>(out, bytes);
    fill(out + sizeof(uint32_t));
  }

  // Takes `size` bytes of packed rows from `fill`, and numbers them anew. If they are not valid, or
  // `fill` throws, none is written.
  template <class Fill>
  void write_packed(size_t size, Fill fill) {
    uint8_t* const start = room_for(size);
    fill(start);
    const size_t rows_before = store_.rows.size();
    try {
      uint64_t number = next_number;
      for (size_t at = 0; at < size; at += Row(start + at).size()) {
        const Row row(start + at);
        if (size - at < kHeaderSize || row.size() > size - at)
          throw InvalidRows("a row is cut short");
        validate(schema(), row);
        store(start + at, number++);
        store_.rows.push_back(row);
      }
      next_number = number;
    } catch (...) {
      store_.rows.resize(rows_before);
      throw;
    }
    store_.storage.add_extent(advance(size), size);
  }

 private:
  static constexpr size_t kFirstSegment = 64 << 10, kStreamingSegment = 1 << 20;

  static bool is_zero(uint64_t id) { return id == 0; }
  static bool is_zero(float value) { return is_negligible(value); }

  template <class T, class ValueAt>
  static uint32_t copy(AppendBuffer<T>& out, size_t count, bool drops_zeros, ValueAt value_at) {
    const size_t start = out.size();
    for (size_t i = 0; i < count; ++i) {
      const T value = value_at(i);
      if (!drops_zeros || !is_zero(value)) out.push_back(value);
    }
    if (drops_zeros && out.size() == start) out.push_back(0);
    return out.size() - start;
  }

  void pack(const Instance& instance) {
    if (rows_to_skip) {
      --rows_to_skip;
      return;
    }
    pack_row(schema(), instance,
             [this](size_t size, RowForm form) { return begin_row(size, form); });
  }

  uint8_t* room_for(size_t size) {
    if (size + kPadding > room_) add_segment(size + kPadding);
    return next_;
  }

  [[gnu::noinline]] void add_segment(size_t least) {
    room_ = std::max(least, next_segment_);
    next_segment_ = std::min(4 * next_segment_, largest_segment_);
    next_ = store_.storage.add_segment(room_);
  }

  uint8_t* advance(size_t size) {
    room_ -= size;
    return std::exchange(next_, next_ + size);
  }

  const bool drop_zeros_;
  Store store_;
  uint8_t* next_ = nullptr;
  size_t room_ = 0, next_segment_ = kFirstSegment, largest_segment_ = 64 << 20;
  // Scratch space for one instance.
  Fields fields_;
  InstanceBuffer buffer_;
};

}  // namespace fleetfeed
