#pragma once

#include <functional>
#include <memory>

#include "casters.hpp"

// A Python object that a loader's threads may call, copy and drop, also while the interpreter exits.
class WorkerObject {
 public:
  explicit WorkerObject(nb::object object);

  // Runs `work` under the GIL. What Python raises there is raised again in the thread that the exception reaches.
  void use(const std::function<void(nb::handle)>& work) const;
  // For a thread that holds the GIL.
  [[nodiscard]] nb::handle get() const { return object_.get(); }

 private:
  std::shared_ptr<PyObject> object_;
};

void bind_worker_calls();
