#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <thread>

// Once the interpreter is finalizing, Python ends a daemon thread that asks for the GIL by unwinding its stack, which
// aborts the process if C++ frames are on it. And the exit destroys what running kernels use. So an exit handler makes
// other threads leave frit with `SystemExit`, and waits for them. Each extension module has these for itself.
namespace shutdown {

inline std::atomic<int> calls{0};                     // Those without the GIL, and those that run Python code.
inline std::atomic<unsigned long> exiting_thread{0};  // 0 until the exit begins.

inline bool is_unwelcome() { return exiting_thread != 0 && exiting_thread != PyThread_get_thread_ident(); }

// It needs the GIL.
[[noreturn]] inline void leave() {
  PyErr_SetNone(PyExc_SystemExit);
  throw nanobind::python_error();
}

// Lives during a call that runs Python code, in which the thread may lose the GIL.
class Visit {
 public:
  Visit() {
    if (is_unwelcome()) leave();
    ++calls;
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() { --calls; }
};

}  // namespace shutdown

// While one lives, other Python threads run.
class WithoutGil {
 public:
  WithoutGil() {
    ++shutdown::calls;
    thread_ = PyEval_SaveThread();
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {  // The exit handler gave up waiting, and Python is ending this thread.
      while (true) std::this_thread::sleep_for(std::chrono::hours(1));
    }
    --shutdown::calls;
  }

 private:
  PyThreadState* thread_;
};

// Releases the GIL for a call that may wait.
class Waiting {
  struct Admission {
    Admission() {
      if (shutdown::is_unwelcome()) shutdown::leave();
    }
  };

  Admission admission_;
  WithoutGil released_;
};

using Waits = nanobind::call_guard<Waiting>;

inline void wait_for_threads_at_exit() {
  nanobind::module_::import_("atexit").attr("register")(nanobind::cpp_function([] {
    using namespace std::chrono_literals;
    shutdown::exiting_thread = PyThread_get_thread_ident();
    const nanobind::gil_scoped_release released;
    // A thread may be waiting for something that never comes.
    const auto patience = std::chrono::steady_clock::now() + 2s;
    while (shutdown::calls > 0 && std::chrono::steady_clock::now() < patience) std::this_thread::sleep_for(1ms);
  }));
}
