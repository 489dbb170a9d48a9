#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernel/fault_log.hpp"
#include "kernel/launch.hpp"
#include "kernel/memory.hpp"

namespace frit::kernel {

// The form in which a device takes matmul and convolution.
enum class HeavyStyle : std::uint8_t {
  Wide,       // Wide floats; matrices contiguous along one axis, and channels-last images.
  Generated,  // Any float dtype, and any layout but for filters.
  Library,    // Bare heads on operands of one float dtype, with a single batch stride and symmetric padding.
};

// What the planner has to know about a device.
struct Limits {
  int max_bindings = INT32_MAX;            // Per kernel.
  std::int64_t binding_bytes = INT64_MAX;  // A larger buffer takes one binding for each window of this size.
  std::int64_t max_points = INT64_MAX;     // Of a kernel's domain.
  HeavyStyle heavy = HeavyStyle::Wide;
  bool libraries_have_bfloat16 = true;
  bool runs_on_host = false;  // Users' kernels and factorizations are then functions, which may throw.

  [[nodiscard]] int bindings_for(std::int64_t bytes) const { return static_cast<int>((bytes - 1) / binding_bytes) + 1; }
};

// What one run of a plan works on.
struct Run {
  std::span<const Block> slots;
  std::span<const Scalar> params;
  FaultLog* faults = nullptr;  // From the same back end, if the plan has checks.
  // A back end whose `run` does the work itself starts at this batch. If it is interrupted, it notes where to go on.
  std::size_t next_batch = 0;
  bool is_interrupted = false;
};

// A plan's kernels, ready to run. Any thread may run it, also several at once.
class Executable {
 public:
  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  // Scratch memory for a run, passed as the last slot.
  [[nodiscard]] virtual std::int64_t workspace_bytes() const = 0;
  // Starts the kernels, and need not wait for them.
  virtual void run(Run& run) = 0;
  // Runs the kernels one batch at a time, waits, and returns each batch's seconds on the device.
  virtual std::vector<double> run_timed(const Run& run) = 0;
};

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual Limits limits() const = 0;
  virtual MemoryPool& memory() = 0;
  // Has finished with `source` when it returns.
  virtual void upload(const Block& target, const void* source, std::int64_t bytes) = 0;
  // Waits for the work that was started before.
  virtual void download(void* target, const Block& source, std::int64_t offset, std::int64_t bytes) = 0;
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

// Opens the device on first use.
Backend& backend(Device device);

// The devices that have been opened.
std::vector<Device> open_devices();

// Compiles kernels into the disk cache for a device that need not be present.
struct Precompiler {
  Limits (*limits)(int architecture);
  void (*compile)(const std::vector<Batch>& batches, int slots, int architecture);
};

// Raises if this build has no CUDA back end.
Precompiler cuda_precompiler();

// Whether tensors of `dtype` can live on `device`.
constexpr bool supports(Device device, DType dtype) {
  return (dtype != float64 && dtype != complex128) || device.kind() != DeviceKind::WebGpu;
}

}  // namespace frit::kernel
