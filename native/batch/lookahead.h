// Makes batches before they are asked for, on threads that never take the GIL.
#pragma once

#include <sched.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "batch/batch_maker.h"

namespace fleetfeed {

// One thread orders batches, and takes them in the same order.
class Lookahead {
 public:
  Lookahead(BatchMaker maker, size_t threads) : maker_(std::move(maker)) {
    while (threads--) workers_->start_one();
  }

  // A forked child leaks the workers, whose threads it cannot join and whose mutex may be locked.
  ~Lookahead() {
    if (getpid() != parent_) workers_.release();
  }

  void order(const std::vector<RowRange>& ranges, size_t most_bytes = SIZE_MAX) {
    workers_->add(Task([this, ranges, most_bytes] { return maker_.make(ranges, most_bytes); }));
  }

  bool is_ready() const {
    return next().wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  // Waits for the oldest batch, and throws if making that batch failed.
  Columns take() {
    std::future<Columns> result = std::move(next());
    workers_->results.pop_front();
    return result.get();
  }

 private:
  using Task = std::packaged_task<Columns()>;

  class Workers {
   public:
    std::deque<std::future<Columns>> results;  // Only the caller's thread uses these.

    // Tasks that have not begun are dropped.
    ~Workers() {
      std::unique_lock lock(mutex_);
      stopping_ = true;
      lock.unlock();
      changed_.notify_all();
      for (std::thread& thread : threads_) thread.join();
    }

    void start_one() { threads_.emplace_back(&Workers::run, this); }

    void add(Task task) {
      results.push_back(task.get_future());
      std::unique_lock lock(mutex_);
      tasks_.push_back(std::move(task));
      lock.unlock();
      changed_.notify_one();
    }

   private:
    void run() {
      // A thread of this kind does not take the trainer's core when the trainer wakes it.
      const sched_param no_priority{};
      if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &no_priority);
      while (true) {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return stopping_ || !tasks_.empty(); });
        if (stopping_) return;
        Task task = std::move(tasks_.front());
        tasks_.pop_front();
        lock.unlock();
        task();
      }
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Task> tasks_;
    bool stopping_ = false;
    std::vector<std::thread> threads_;
  };

  std::future<Columns>& next() const { return workers_->results.at(0); }

  const BatchMaker maker_;
  const pid_t parent_ = getpid();
  std::unique_ptr<Workers> workers_ = std::make_unique<Workers>();
};

}  // namespace fleetfeed
