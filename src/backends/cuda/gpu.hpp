#pragma once

#include <array>
#include <functional>
#include <mutex>
#include <vector>

#include "backends/cuda/driver.hpp"

namespace frit::cuda {

std::string device_name(int index);
int device_architecture(int index);

// An open device. All work goes to one stream, so a freed block can be handed out again at once.
class Gpu {
 public:
  // Makes the device current on this thread, and afterwards puts back what the host program had.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu) { driver().cuCtxPushCurrent(gpu.context_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      CUcontext popped = nullptr;
      driver().cuCtxPopCurrent(&popped);
    }
  };

  // A `Scope`, and the sole use of the streams and the libraries' handles.
  class Lock {
   public:
    explicit Lock(Gpu& gpu) : lock_(gpu.mutex_), scope_(gpu) {}

   private:
    std::scoped_lock<std::mutex> lock_;
    Scope scope_;
  };

  explicit Gpu(Device device);

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] int architecture() const { return architecture_; }
  [[nodiscard]] int processors() const { return processors_; }
  [[nodiscard]] std::int64_t total_memory() const { return total_memory_; }
  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] CUstream stream() const { return stream_; }

  // The rest needs a `Lock`.

  // Null if the device is full.
  static void* allocate(std::int64_t bytes);
  void release(void* memory);
  // Returns once `source` is in pinned memory; the copy takes effect after the work that was started before.
  void upload(void* target, const void* source, std::int64_t bytes);
  void download(void* target, const void* source, std::int64_t bytes);
  void synchronize();

  // What `work` puts on the stream that it is given, as a graph.
  Owned<CUgraph> capture(const std::function<void(CUstream)>& work);
  // How long that takes on the device. It runs several times.
  double seconds_for(const std::function<void(CUstream)>& work);

  // Memory that commands share for what lives only from one to the next. Null if there is not that much.
  void* scratch(std::int64_t bytes);

 private:
  // Pinned memory is used in turns, and a part is written again only when the device has finished with it.
  static constexpr std::int64_t part_bytes = 4 << 20;
  static constexpr std::size_t parts = 8;

  // The next part, once it is free.
  std::byte* next_part();

  Device device_;
  int architecture_ = 0;
  int processors_ = 0;
  std::int64_t total_memory_ = 0;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUstream capture_stream_ = nullptr;
  void* scratch_ = nullptr;
  std::byte* pinned_ = nullptr;
  std::vector<Owned<CUevent>> part_done_;
  std::size_t part_ = 0;
  std::int64_t part_used_ = 0;
  std::mutex mutex_;
};

inline CUdeviceptr device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace frit::cuda
