#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>

#include "backends/vulkan/gpu.hpp"

namespace frit::vulkan {

// What comes after it sees what came before: kernels' writes to kernels, all writes to all work, or all to the host.
enum class Barrier : std::uint8_t { Kernels, All, Host };
void add_barrier(VkCommandBuffer commands, Barrier barrier);

// A device's one queue. Commands gather until they are submitted, and submissions are numbered from 1.
class Queue {
 public:
  explicit Queue(const Gpu& gpu);

  // Held for the rest, unless they say otherwise.
  std::mutex& mutex() { return mutex_; }

  // Where to record commands that run once. They follow all earlier ones.
  VkCommandBuffer commands();
  // A command buffer to record and keep, and the way to be rid of one that the device has finished with.
  VkCommandBuffer begin_reusable() { return begin(0); }
  void recycle(VkCommandBuffer commands) { idle_.push_back(commands); }
  void append(VkCommandBuffer reusable);

  // The number of the submission that ends with the latest command.
  [[nodiscard]] std::uint64_t latest() const { return submitted_ + (open_ != nullptr || !gathered_.empty() ? 1 : 0); }
  // The number that the next submission will have.
  [[nodiscard]] std::uint64_t next() const { return submitted_ + 1; }
  // Submits what has gathered, if anything has, and returns `latest()`.
  std::uint64_t submit();
  // Calls `action`, with the lock held, some time after the commands so far have finished.
  void when_finished(std::function<void()> action);
  // Calls the actions that are due.
  void collect();

  // The rest take the lock themselves, where they need it.
  bool has_finished(std::uint64_t submission);
  void wait_for(std::uint64_t submission);
  void finish();

 private:
  VkCommandBuffer begin(VkCommandBufferUsageFlags flags);
  void close();
  void check(VkResult result, std::string_view doing);

  const Gpu& gpu_;
  VkQueue handle_ = nullptr;
  VkSemaphore timeline_ = nullptr;
  VkCommandPool pool_ = nullptr;
  std::mutex mutex_;
  VkCommandBuffer open_ = nullptr;
  std::vector<VkCommandBuffer> gathered_, idle_;
  std::deque<std::pair<std::uint64_t, std::function<void()>>> actions_;
  std::atomic<std::uint64_t> submitted_ = 0, finished_ = 0;
  std::atomic<bool> is_lost_ = false;
};

}  // namespace frit::vulkan
