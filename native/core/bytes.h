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
  asm volatile("");  // Otherwise GCC may drop the calls of a function that only prefetches.
}

inline unsigned bit_width(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

inline unsigned byte_width(uint64_t value) { return (bit_width(value) + 7) / 8; }

inline uint64_t byte_mask(unsigned width) {
  return width == 8 ? ~uint64_t{0} : (uint64_t{1} << 8 * width) - 1;
}

// The lowest bits, of which there are up to 64.
constexpr uint64_t bit_mask(unsigned count) { return (uint64_t{count < 64} << count % 64) - 1; }

// Where it may not assume the instruction, the compiler's own is a call.
constexpr unsigned count_ones(uint64_t bits) {
  bits -= bits >> 1 & 0x5555555555555555;
  bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
  return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

}  // namespace fleetfeed
