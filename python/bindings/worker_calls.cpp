// Python kills a thread that asks for the GIL once the interpreter is exiting, in the middle of its C++ frames. So an
// exit handler waits for the calls in progress, and later ones fail.
#include "worker_calls.hpp"

#include <atomic>
#include <chrono>
#include <frit/error.hpp>
#include <thread>

namespace {

std::atomic<bool> exiting{false};
std::atomic<int> visitors{0};

// Leave for this thread to take the GIL. Python's own threads always have it.
class Pass {
 public:
  Pass() { visitors += int{foreign_}; }
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass() { visitors -= int{foreign_}; }

  explicit operator bool() const { return !exiting || !foreign_; }

 private:
  bool foreign_ = PyGILState_GetThisThreadState() == nullptr;
};

std::shared_ptr<PyObject> share(nb::object object) {
  return {object.release().ptr(), [](PyObject* last) {
            const Pass pass;
            if (!pass) return;
            const nb::gil_scoped_acquire gil;
            Py_DECREF(last);
          }};
}

// Unlike nanobind's, it can be raised twice, and dropped on any thread.
struct RaisedInPython : std::runtime_error {
  explicit RaisedInPython(const nb::python_error& error)
      : std::runtime_error(nb::type_name(error.type()).c_str()), exception(share(nb::borrow(error.value()))) {}

  std::shared_ptr<PyObject> exception;
};

void wait_for_visitors() {
  exiting = true;
  while (visitors > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

WorkerObject::WorkerObject(nb::object object) : object_(share(std::move(object))) {}

void WorkerObject::use(const std::function<void(nb::handle)>& work) const {
  const Pass pass;
  if (!pass) throw frit::Error("DataLoader: Python is exiting, so workers cannot call it; use num_workers=0");
  const nb::gil_scoped_acquire gil;
  try {
    work(object_.get());
  } catch (const nb::python_error& error) {
    throw RaisedInPython(error);
  }
}

void bind_worker_calls() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const RaisedInPython& error) {
      PyErr_SetRaisedException(Py_NewRef(error.exception.get()));
    }
  });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(wait_for_visitors, Waits()));
  if (const nb::module_ os = nb::module_::import_("os"); nb::hasattr(os, "register_at_fork"))
    os.attr("register_at_fork")(nb::arg("after_in_child") = nb::cpp_function([] { visitors = 0; }));
}
