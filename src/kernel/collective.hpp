#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>

#include "frit/export.hpp"

namespace frit::kernel {

// What a back end also derives from if another library can work on its memory, beside its kernels.
class SideStream {
 public:
  class Work {
   public:
    virtual ~Work() = default;
    // Any thread may ask.
    [[nodiscard]] virtual bool is_done() const = 0;
    // Makes the device's later kernels wait for it.
    virtual void join() = 0;
  };

  // The same in every process that uses this device, and for no other device.
  [[nodiscard]] virtual std::array<char, 16> identity() const = 0;
  // Calls `enqueue`, with the device current, to put work on a stream that follows the kernels started so far.
  virtual std::shared_ptr<Work> start_beside(const std::function<void(void* stream)>& enqueue) = 0;

 protected:
  ~SideStream() = default;
};

// A collective's operands in one run of a plan. They stay in place until it has been waited for.
class CollectiveMemory {
 public:
  // For a GPU these are copies: the first waits for the device, and the second goes there afterwards.
  virtual const void* host_input() = 0;
  virtual void* host_output() = 0;

  // Null if the device has none. The addresses below are for work on it.
  [[nodiscard]] virtual SideStream* side_stream() const = 0;
  [[nodiscard]] virtual const void* device_input() const = 0;
  [[nodiscard]] virtual void* device_output() const = 0;

 protected:
  ~CollectiveMemory() = default;
};

// A collective operation, or a send or receive. A plan starts it once, in the order of recording, and waits as late as
// it can.
class FRIT_API Collective {
 public:
  Collective() = default;
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;
  virtual ~Collective() = default;

  virtual void start(CollectiveMemory& memory) = 0;
  virtual void wait() = 0;
  // The plan has failed in between. The others cannot be told, and the operands are about to be freed.
  [[noreturn]] virtual void abandon(const char* reason) = 0;
};

}  // namespace frit::kernel
