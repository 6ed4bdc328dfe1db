// Running a kernel without the GIL.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include <utility>

#include "core/store.h"

namespace fleetfeed {

// Like pybind11's gil_scoped_release, but a daemon thread that outlives Python cannot crash it.
class GilRelease {
 public:
  GilRelease() : state_(PyEval_SaveThread()) {}
  ~GilRelease() { relock(); }
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

  // Lets Ctrl-C stop a long kernel.
  Checkpoint checkpoint() {
    return [this] {
      relock();
      if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
      state_ = PyEval_SaveThread();
    };
  }

 private:
  void relock() {
    try {
      if (state_) PyEval_RestoreThread(std::exchange(state_, nullptr));
    } catch (...) {
      // An exiting Python ends such a thread by unwinding it, which aborts in a destructor.
      for (;;) pause();
    }
  }

  PyThreadState* state_;
};

}  // namespace fleetfeed
