// Transposes batches before they are asked for, on a thread that knows nothing of Python.
#pragma once

#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "batch/transpose.h"

namespace fleetfeed {

// One thread orders batches, and takes them in the same order.
class Lookahead {
 public:
  Lookahead(std::shared_ptr<const Schema> schema, size_t least_rows)
      : schema_(std::move(schema)), least_rows_(least_rows) {}

  // A forked child has no such thread to wait for, and must not touch what that one had locked.
  ~Lookahead() {
    if (getpid() != parent_) worker_.release();
  }

  void order(const std::vector<RowRange>& ranges) {
    Task task([this, ranges] { return transpose(*schema_, ranges, least_rows_); });
    worker_->results.push_back(task.get_future());
    worker_->add(std::move(task));
  }

  bool is_ready() const {
    return next().wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  // An error comes in its turn.
  Columns take() {
    std::future<Columns> result = std::move(next());
    worker_->results.pop_front();
    return result.get();
  }

 private:
  using Task = std::packaged_task<Columns()>;

  class Worker {
   public:
    std::deque<std::future<Columns>> results;  // Of the tasks; not for the worker's own thread.

    // Tasks that have not begun are dropped.
    ~Worker() {
      add({});
      thread_.join();
    }

    // An empty task ends the work.
    void add(Task task) {
      {
        std::lock_guard lock(mutex_);
        if (!task.valid()) tasks_.clear();
        tasks_.push_back(std::move(task));
      }
      added_.notify_one();
    }

   private:
    Task await_task() {
      std::unique_lock lock(mutex_);
      added_.wait(lock, [&] { return !tasks_.empty(); });
      Task task = std::move(tasks_.front());
      tasks_.pop_front();
      return task;
    }

    std::mutex mutex_;
    std::condition_variable added_;
    std::deque<Task> tasks_;
    std::thread thread_{[this] {
      for (Task task; (task = await_task()).valid();) task();
    }};
  };

  std::future<Columns>& next() const { return worker_->results.at(0); }

  const std::shared_ptr<const Schema> schema_;
  const size_t least_rows_;
  const pid_t parent_ = getpid();
  std::unique_ptr<Worker> worker_ = std::make_unique<Worker>();
};

}  // namespace fleetfeed
