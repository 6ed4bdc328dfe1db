// XXH64. It is written out because pip cannot install xxhash.h as a build dependency by itself.
#pragma once

#include "core/bytes.h"

namespace fleetfeed {

inline uint64_t xxh64(const void* data, size_t size, uint64_t seed) {
  constexpr uint64_t k1 = 0x9e3779b185ebca87, k2 = 0xc2b2ae3d27d4eb4f, k3 = 0x165667b19e3779f9,
                     k4 = 0x85ebca77c2b2ae63, k5 = 0x27d4eb2f165667c5;
  const auto rotate = [](uint64_t x, int bits) { return x << bits | x >> (64 - bits); };
  const auto absorb = [&](uint64_t lane, uint64_t word) {
    return rotate(lane + word * k2, 31) * k1;
  };
  const uint8_t* at = static_cast<const uint8_t*>(data);
  const uint8_t* const end = at + size;

  uint64_t hash = seed + k5;
  if (size >= 32) {
    uint64_t lanes[] = {seed + k1 + k2, seed + k2, seed, seed - k1};
    for (; end - at >= 32; at += 32) {
      for (int i = 0; i < 4; ++i) lanes[i] = absorb(lanes[i], load<uint64_t>(at + 8 * i));
    }
    hash = rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
    for (uint64_t lane : lanes) hash = (hash ^ absorb(0, lane)) * k1 + k4;
  }
  hash += size;
  for (; end - at >= 8; at += 8) hash = rotate(hash ^ absorb(0, load<uint64_t>(at)), 27) * k1 + k4;
  for (; end - at >= 4; at += 4) hash = rotate(hash ^ load<uint32_t>(at) * k1, 23) * k2 + k3;
  for (; at != end; ++at) hash = rotate(hash ^ *at * k5, 11) * k1;
  hash = (hash ^ hash >> 33) * k2;
  hash = (hash ^ hash >> 29) * k3;
  return hash ^ hash >> 32;
}

}  // namespace fleetfeed
