// Lets Ctrl-C stop a kernel that visits many rows.
#pragma once

#include <cstddef>
#include <functional>

namespace fleetfeed {

// Called now and then by a kernel that visits every row; it may throw to stop the kernel.
using Checkpoint = std::function<void()>;

class InterruptPoller {
 public:
  explicit InterruptPoller(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  void advance(size_t rows) {
    if ((rows_ += rows) >= kRowsPerCheckpoint) rows_ = 0, checkpoint_();
  }

 private:
  static constexpr size_t kRowsPerCheckpoint = 1 << 18;

  const Checkpoint& checkpoint_;
  size_t rows_ = 0;
};

}  // namespace fleetfeed
