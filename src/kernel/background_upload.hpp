#pragma once

#include "kernel/memory.hpp"

namespace frit::kernel {

// What a back end also derives from if its device can copy and compute at once.
class BackgroundUploader {
 public:
  // For a thread that has time to wait: returns when the copy is complete, and holds up no other thread's plans.
  virtual void upload_in_background(const Block& target, const void* source, std::int64_t bytes) = 0;

 protected:
  ~BackgroundUploader() = default;
};

}  // namespace frit::kernel
