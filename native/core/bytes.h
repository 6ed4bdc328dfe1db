// Unaligned little-endian loads and stores.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "rows are little-endian");

namespace fleetfeed {

// Values are read and written as whole words or vectors, so every buffer of text or rows has this
// many spare bytes after its end.
constexpr size_t kPadding = 64;

template <class T>
T load(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
void store(void* target, T value) {
  std::memcpy(target, &value, sizeof value);
}

// memcpy may not be given the null pointer of an empty vector.
inline uint8_t* append(uint8_t* target, const void* source, size_t size) {
  if (size) std::memcpy(target, source, size);
  return target + size;
}

// The address is computed as an integer, because a pointer may not go beyond its buffer.
inline void prefetch(const void* start, size_t ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(start) + ahead));
}

inline unsigned bit_width(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

inline unsigned byte_width(uint64_t value) { return (bit_width(value) + 7) / 8; }

inline uint64_t byte_mask(unsigned width) {
  return width == 8 ? ~uint64_t{0} : (uint64_t{1} << 8 * width) - 1;
}

}  // namespace fleetfeed
