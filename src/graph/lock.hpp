#pragma once

namespace frit::graph {

// While one exists, no flush claims nodes or drops their inputs, so pending nodes can be walked.
class Lock {
 public:
  Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock();
};

}  // namespace frit::graph
