// Runs kernels without the GIL.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include <utility>

namespace fleetfeed {

// Like pybind11's gil_scoped_release, but a daemon thread that outlives Python cannot crash it.
class GilRelease {
 public:
  GilRelease() { released_state_ = PyEval_SaveThread(); }
  ~GilRelease() { reacquire(); }
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

  // Runs Python from inside a kernel, on a thread of Python's.
  template <class Action>
  static void with_gil(Action action) {
    struct Holder {
      Holder() { reacquire(); }
      ~Holder() { released_state_ = PyEval_SaveThread(); }
    } const holder;
    action();
  }

  // Runs Python's signal handlers from inside a kernel, and throws what they raise.
  static void check_signals() {
    if (!released_state_) return;  // This thread is not one of Python's.
    reacquire();
    if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
    released_state_ = PyEval_SaveThread();
  }

 private:
  static void reacquire() {
    try {
      if (released_state_) PyEval_RestoreThread(std::exchange(released_state_, nullptr));
    } catch (...) {
      // An exiting Python ends a daemon thread by unwinding it, which aborts in a destructor.
      for (;;) pause();
    }
  }

  static inline thread_local PyThreadState* released_state_ = nullptr;
};

template <class Kernel>
auto without_gil(Kernel kernel) {
  GilRelease released;
  return kernel();
}

// For binding a function that touches no Python object. A constructor cannot use it, since pybind11
// registers the new object inside the guard.
using WithoutGil = pybind11::call_guard<GilRelease>;

}  // namespace fleetfeed
