#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernel/capabilities.hpp"
#include "kernel/fault_log.hpp"
#include "kernel/launch.hpp"
#include "kernel/memory.hpp"

namespace frit::kernel {

// What one run of a plan works on.
struct Run {
  std::span<const Block> slots;
  std::span<const Scalar> params;
  FaultLog* faults = nullptr;  // From the same back end, if the plan has checks.
  // A back end whose `run` does the work itself starts at this batch. If it is interrupted, it notes where to go on.
  std::size_t next_batch = 0;
  bool is_interrupted = false;
};

// For each slot, those that have had some of its memory earlier in the plan.
using Overlaps = std::vector<std::vector<int>>;

// A plan's kernels, ready to run. Any thread may run it, also several at once.
class Executable {
 public:
  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  // Scratch memory for a run, passed as the last slot.
  [[nodiscard]] virtual std::int64_t workspace_bytes() const = 0;
  // How much of it each batch uses. Empty if that is not known, or the batches may run in another order.
  [[nodiscard]] virtual std::span<const std::int64_t> workspaces() const { return {}; }
  // Before the first run, if slots share memory. It concerns a back end that orders its kernels by their slots.
  virtual void keep_apart(const std::function<Overlaps()>& /*overlaps*/) {}
  // Starts the kernels, and need not wait for them.
  virtual void run(Run& run) = 0;
  // Runs the kernels one batch at a time, waits, and returns each batch's seconds on the device.
  virtual std::vector<double> run_timed(const Run& run) = 0;
};

// A small copy to the host that has been started. It may be dropped unread.
class Download {
 public:
  Download() = default;
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  virtual ~Download() = default;

  // Waits for the copy, and not for work that was started after it. It is called once at most.
  virtual void read(void* target) = 0;
};

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual const Capabilities& capabilities() const = 0;
  // The calling thread's settings that `compile` depends on, as part of a plan's key.
  [[nodiscard]] virtual std::int64_t settings_key() const { return 0; }
  virtual MemoryPool& memory() = 0;
  // The block from `offset` on, if the device `divides_blocks`.
  [[nodiscard]] virtual Block part_of(const Block& block, std::int64_t offset) const {
    return {.handle = static_cast<std::byte*>(block.handle) + offset, .capacity = block.capacity - offset};
  }
  // Has finished with `source` when it returns.
  virtual void upload(const Block& target, const void* source, std::int64_t bytes) = 0;
  // Waits for the work that was started before.
  virtual void download(void* target, const Block& source, std::int64_t offset, std::int64_t bytes) = 0;
  // Of the block's first bytes, a multiple of 4. Null if the back end runs nothing in the background.
  virtual std::unique_ptr<Download> start_download(const Block& /*source*/, std::int64_t /*bytes*/) { return nullptr; }
  // `slots` is the number of slots that the launches name; the workspace comes after them.
  virtual std::unique_ptr<Executable> compile(std::vector<Batch> batches, int slots) = 0;
  virtual void synchronize() = 0;
  // An empty log for one run of a plan with so many checks.
  virtual std::unique_ptr<FaultLog> fault_log(int checks) = 0;
};

// What a back end also derives from if other libraries queue work on its memory. It orders that work against frit's
// kernels on the device, so the host need not wait.
class StreamOrder {
 public:
  // The work that `stream` gets from now on waits for the kernels that frit has started. Null is the default stream.
  virtual void put_before(void* stream) = 0;
  // The kernels that frit starts from now on wait for the work that `stream` has.
  virtual void put_after(void* stream) = 0;
  // Likewise for all streams, where it is not known which ones use the memory.
  virtual void put_before_all() = 0;
  virtual void put_after_all() = 0;

 protected:
  ~StreamOrder() = default;
};

// Compiles kernels into the disk cache for a device that need not be present.
class CrossCompiler {
 public:
  [[nodiscard]] virtual const Capabilities& capabilities() const = 0;
  virtual void compile(const std::vector<Batch>& batches, int slots) const = 0;

 protected:
  ~CrossCompiler() = default;
};

// The rest is the device registry, in `backends/registry.cpp`.

// Opens the device on first use.
Backend& backend(Device device);

FRIT_API const Capabilities& capabilities(Device device);

inline bool is_in_host_memory(Device device) { return capabilities(device).has_host_memory; }

// The devices that have been opened.
std::vector<Device> open_devices();

// A small number that no other device has.
constexpr int id_of(Device device) { return 256 * static_cast<int>(device.kind()) + device.index(); }

// Null unless the settings ask for one. Raises if this build lacks its back end.
const CrossCompiler* cross_compiler();

// A plan that is cross-compiled is recorded as its target needs it.
inline const Capabilities& planning_capabilities(Device device) {
  const CrossCompiler* const other = cross_compiler();
  return other != nullptr ? other->capabilities() : capabilities(device);
}

// Whether `holds` is true of the device, or of the one that its plans are cross-compiled for.
template <class Question>
bool holds_for_a_target(Device device, const Question& holds) {
  const CrossCompiler* const other = cross_compiler();
  return holds(capabilities(device)) || (other != nullptr && holds(other->capabilities()));
}

}  // namespace frit::kernel
