// Bounds the memory that making one batch takes, whose size shows only as it is made.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace fleetfeed {

// Thrown in place of allocating.
struct NoRoom {
  size_t needed;  // With what was taken before. Later allocations may add to it.
};

// While it lives, it counts the batch's buffers and the expressions' values of its thread.
class Room {
 public:
  explicit Room(size_t size) : size(size), outer_(std::exchange(current_, this)) {}
  Room(const Room&) = delete;
  ~Room() { current_ = outer_; }

  // So that an error counts several allocations that belong together.
  static void expect(size_t bytes) {
    const Room* const room = current_;
    if (room && room->taken + bytes > room->size) throw NoRoom{room->taken + bytes};
  }

  static void take(size_t bytes) {
    expect(bytes);
    if (Room* const room = current_) room->peak = std::max(room->peak, room->taken += bytes);
  }

  static void give_back(size_t bytes) {
    if (Room* const room = current_) room->taken -= std::min(room->taken, bytes);
  }

  size_t size, taken = 0, peak = 0;

 private:
  static inline thread_local Room* current_ = nullptr;

  Room* const outer_;
};

}  // namespace fleetfeed
