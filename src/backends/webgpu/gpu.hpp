#pragma once

#include <webgpu.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "backends/codegen/wgsl/dialect.hpp"
#include "frit/device.hpp"

// Every call into wgpu-native is made in gpu.cpp, because its versions differ.
namespace frit::webgpu {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

struct Adapter {
  WGPUAdapter handle;
  std::string description;
  std::string driver;
  bool software;
};

// Discrete GPUs first, software last.
const std::vector<Adapter>& adapters();

struct Pipeline {
  Owned<WGPUBindGroupLayout> layout;
  Owned<WGPUComputePipeline> handle;
};

struct BufferRange {
  WGPUBuffer buffer;
  std::int64_t offset;
  std::int64_t bytes;
};

struct Work {
  WGPUComputePipeline pipeline;
  WGPUBindGroup bindings;
  std::int64_t workgroups;
};

enum class Usage : std::uint8_t { Storage, Arguments, Readback };

// A copy of a buffer for the host, which travels with a later submission.
struct Readback {
  WGPUBuffer source = nullptr;
  WGPUBuffer staging = nullptr;
  std::int64_t bytes = 0;
  std::uint64_t submission = 0;
  std::atomic<int> status{0};  // Not 0 once it has arrived. Another thread's wait may deliver it.
};

// An open device and its queue. Callers hold `mutex()`, since error scopes belong to the device and not to a thread.
class Gpu {
 public:
  Gpu(Device device, const Adapter& adapter, bool default_limits);

  std::mutex& mutex() { return mutex_; }
  [[nodiscard]] const WGPULimits& limits() const { return limits_; }
  [[nodiscard]] bool has_float16() const { return has_float16_; }
  [[nodiscard]] bool has_subgroups() const { return has_subgroups_; }

  // Null if the device is out of memory.
  WGPUBuffer create_buffer(std::int64_t bytes, Usage usage);
  // Frees the memory even while bind groups name the buffer.
  static void destroy_buffer(WGPUBuffer buffer);
  Pipeline create_pipeline(const codegen::wgsl::Shader& shader, const std::string& code);
  Owned<WGPUBindGroup> create_bind_group(const Pipeline& pipeline, std::span<const BufferRange> ranges);

  // Takes effect after the work that has been submitted or held. Offsets and sizes are multiples of 4.
  void write(const BufferRange& target, const void* source);
  // Runs the kernels in one pass, and returns the submission's number.
  std::uint64_t submit(std::span<const Work> work);
  // A submission costs as much as a small kernel. So a few may wait for the next one, while `submission` is unfinished.
  bool can_hold(std::size_t kernels, std::uint64_t submission);
  void hold(std::span<const Work> work, double estimate);
  // The sum of the estimates.
  [[nodiscard]] double held_work() const { return held_.empty() ? 0 : held_work_; }
  // Runs the passes, waits, and returns the seconds of each.
  std::vector<double> time(std::span<const std::span<const Work>> passes);
  // Submits what is staged or held, if anything is, and returns the last submission's number.
  std::uint64_t flush();
  // Waits for `source`, which is at most `readback_bytes` long, and shows it to `consume`.
  void read(const BufferRange& source, const std::function<void(const std::byte*)>& consume);
  // Has the next submission copy what the work so far leaves in the source.
  void read_later(Readback& readback);
  // Submits that copy if need be, and returns the number of its submission.
  std::uint64_t send(Readback& readback);
  // Waits for it, and shows it to `consume`.
  void receive(Readback& readback, const std::function<void(const std::byte*)>& consume);
  // The rest need no lock. This one waits for all that has been submitted, held or staged.
  void finish();
  void wait_for(std::uint64_t submission);
  bool has_finished(std::uint64_t submission);
  void check_alive() const;

  static constexpr std::int64_t readback_bytes = 16 << 20;

 private:
  class ErrorScope;

  std::uint64_t encode(const std::function<void(WGPUCommandEncoder)>& commands);

  static void start_mapping(Readback& readback, std::uint64_t submission);
  void encode_pass(WGPUCommandEncoder encoder, std::span<const Work> work,
                   const WGPUComputePassDescriptor* descriptor) const;

  Device name_;
  bool has_timestamps_ = false, has_float16_ = false, has_subgroups_ = false;
  WGPUDevice device_ = nullptr;
  WGPUQueue queue_ = nullptr;
  WGPULimits limits_{};
  WGPUBuffer readback_ = nullptr;
  std::vector<Work> held_;  // With a reference to each handle.
  double held_work_ = 0;
  std::vector<Readback*> unsent_;
  std::int64_t staged_bytes_ = 0;
  std::uint64_t last_submission_ = 0;
  std::atomic<std::uint64_t> finished_{0};  // Submissions that are known to be done.
  std::mutex mutex_;
  std::atomic<bool> lost_{false};
};

}  // namespace frit::webgpu
