// Lets Ctrl-C stop a kernel that visits many rows.
#pragma once

#include <cstddef>

namespace fleetfeed {

// The bindings replace this by a function that throws if Python has a signal to handle.
inline void (*check_interrupt)() = [] {};

// A check takes the GIL, so it is made only once in many rows.
class InterruptPoller {
 public:
  void advance(size_t rows) {
    rows_ += rows;
    if (rows_ < kRowsPerCheck) return;
    rows_ = 0;
    check_interrupt();
  }

 private:
  static constexpr size_t kRowsPerCheck = 1 << 18;

  size_t rows_ = 0;
};

}  // namespace fleetfeed
