// CRC-32C, the checksum of TFRecord files.
#pragma once

#include <array>
#include <string_view>

#include "core/bytes.h"
#include "core/simd.h"

namespace fleetfeed {

inline uint32_t crc32c_by_table(std::string_view data) {
  static const std::array<uint32_t, 256> table = [] {
    std::array<uint32_t, 256> entries;
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
      entries[byte] = crc;
    }
    return entries;
  }();
  uint32_t crc = ~0u;
  for (const char byte : data) crc = crc >> 8 ^ table[uint8_t(crc ^ byte)];
  return ~crc;
}

#ifdef FLEETFEED_SSE2
[[gnu::target("sse4.2")]] inline uint32_t crc32c_by_instruction(std::string_view data) {
  uint64_t crc = ~0u;
  for (; data.size() >= 8; data.remove_prefix(8)) {
    crc = _mm_crc32_u64(crc, load<uint64_t>(data.data()));
  }
  for (const char byte : data) crc = _mm_crc32_u8(crc, byte);
  return ~uint32_t(crc);
}
#endif

inline uint32_t crc32c(std::string_view data) {
#ifdef FLEETFEED_SSE2
  if (__builtin_cpu_supports("sse4.2")) return crc32c_by_instruction(data);
#endif
  return crc32c_by_table(data);
}

}  // namespace fleetfeed
