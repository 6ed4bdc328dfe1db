// The values of one instance between parsing and packing.
#pragma once

#include <string_view>
#include <utility>

#include "core/schema.h"

namespace fleetfeed {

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

// Like std::vector, whose push_back the compiler does not reliably inline into the parsers' loops.
template <class T>
class AppendBuffer {
 public:
  [[gnu::always_inline]] T* extend(size_t count) {
    if (__builtin_expect(count > items_.size() - size_, 0)) items_.resize(2 * (size_ + count));
    return items_.data() + std::exchange(size_, size_ + count);
  }
  [[gnu::always_inline]] void push_back(T item) { *extend(1) = item; }
  void clear() { size_ = 0; }
  void truncate(size_t size) { size_ = size; }
  size_t size() const { return size_; }
  operator Span<T>() const { return {items_.data(), items_.data() + size_}; }

 private:
  std::vector<T> items_;
  size_t size_ = 0;
};

// An instance as it is being gathered.
struct InstanceBuffer {
  AppendBuffer<uint32_t> lengths;
  AppendBuffer<uint64_t> ids;
  AppendBuffer<float> floats;
  AppendBuffer<uint8_t> text;

  void clear() {
    lengths.clear();
    ids.clear();
    floats.clear();
    text.clear();
  }
  size_t count(Kind kind) const {
    return kind == kId ? ids.size() : kind == kFloat ? floats.size() : text.size();
  }
  std::string_view bytes(Kind kind) const {
    const Instance all = view();
    const void* const starts[] = {all.ids.first, all.floats.first, all.text.first};
    return {static_cast<const char*>(starts[kind]), count(kind) * kValueSize[kind]};
  }
  // Returns the room for that many more bytes of values.
  uint8_t* extend(Kind kind, size_t size) {
    if (kind == kId) return reinterpret_cast<uint8_t*>(ids.extend(size / sizeof(uint64_t)));
    if (kind == kFloat) return reinterpret_cast<uint8_t*>(floats.extend(size / sizeof(float)));
    return text.extend(size);
  }
  Instance view() const { return {lengths, ids, floats, text}; }
};

}  // namespace fleetfeed
