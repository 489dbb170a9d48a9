#include "backends/vulkan/queue.hpp"

#include <chrono>

namespace frit::vulkan {

void add_barrier(VkCommandBuffer commands, Barrier barrier) {
  const bool has_copies = barrier != Barrier::Kernels;
  const VkPipelineStageFlags stages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | (has_copies ? VK_PIPELINE_STAGE_TRANSFER_BIT : 0);
  const VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | (has_copies ? VK_ACCESS_TRANSFER_WRITE_BIT : 0);
  const VkAccessFlags reads = VK_ACCESS_SHADER_READ_BIT | (has_copies ? VK_ACCESS_TRANSFER_READ_BIT : 0);
  const bool is_for_host = barrier == Barrier::Host;
  const VkMemoryBarrier memory{
      .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
      .srcAccessMask = writes,
      .dstAccessMask = is_for_host ? VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT : reads | writes};
  api().vkCmdPipelineBarrier(commands, stages, is_for_host ? VkPipelineStageFlags{VK_PIPELINE_STAGE_HOST_BIT} : stages,
                             0, 1, &memory, 0, nullptr, 0, nullptr);
}

Queue::Queue(const Gpu& gpu) : gpu_(gpu) {
  api().vkGetDeviceQueue(gpu.handle, gpu.adapter.queue_family, 0, &handle_);
  const VkSemaphoreTypeCreateInfo kind{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                       .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo semaphore{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &kind};
  gpu.check(api().vkCreateSemaphore(gpu.handle, &semaphore, nullptr, &timeline_), "opening it");
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                     .queueFamilyIndex = gpu.adapter.queue_family};
  gpu.check(api().vkCreateCommandPool(gpu.handle, &pool, nullptr, &pool_), "opening it");
}

// After a failure here, nobody can tell which commands have run. So the device counts as lost from then on.
void Queue::check(VkResult result, std::string_view doing) {
  if (result < VK_SUCCESS) is_lost_ = true;
  if (is_lost_) gpu_.check(VK_ERROR_DEVICE_LOST, doing);
}

VkCommandBuffer Queue::begin(VkCommandBufferUsageFlags flags) {
  check(VK_SUCCESS, "recording commands");
  if (idle_.empty()) collect();
  VkCommandBuffer commands = nullptr;
  if (idle_.empty()) {
    const VkCommandBufferAllocateInfo one{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_, .commandBufferCount = 1};
    gpu_.check(api().vkAllocateCommandBuffers(gpu_.handle, &one, &commands), "recording commands");
  } else {
    commands = idle_.back();
    idle_.pop_back();
  }
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = flags};
  gpu_.check(api().vkBeginCommandBuffer(commands, &info), "recording commands");
  return commands;
}

VkCommandBuffer Queue::commands() {
  if (open_ != nullptr) return open_;
  open_ = begin(VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
  when_finished([this, used = open_] { recycle(used); });
  return open_;
}

void Queue::close() {
  if (open_ == nullptr) return;
  gathered_.push_back(std::exchange(open_, nullptr));
  check(api().vkEndCommandBuffer(gathered_.back()), "recording commands");
}

void Queue::append(VkCommandBuffer reusable) {
  close();
  gathered_.push_back(reusable);
}

std::uint64_t Queue::submit() {
  close();
  if (gathered_.empty()) return submitted_;
  check(VK_SUCCESS, "starting work");
  const std::uint64_t number = submitted_ + 1;
  const VkTimelineSemaphoreSubmitInfo signal{.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                             .signalSemaphoreValueCount = 1,
                                             .pSignalSemaphoreValues = &number};
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &signal,
                          .commandBufferCount = static_cast<std::uint32_t>(gathered_.size()),
                          .pCommandBuffers = gathered_.data(),
                          .signalSemaphoreCount = 1,
                          .pSignalSemaphores = &timeline_};
  check(api().vkQueueSubmit(handle_, 1, &info, nullptr), "starting work");
  gathered_.clear();
  return submitted_ = number;
}

void Queue::when_finished(std::function<void()> action) { actions_.emplace_back(latest(), std::move(action)); }

void Queue::collect() {
  for (; !actions_.empty() && has_finished(actions_.front().first); actions_.pop_front()) actions_.front().second();
}

bool Queue::has_finished(std::uint64_t submission) {
  if (finished_ >= submission || submitted_ < submission) return finished_ >= submission;
  std::uint64_t reached = 0;
  check(api().vkGetSemaphoreCounterValue(gpu_.handle, timeline_, &reached), "waiting");
  // Some drivers show a lost device only by signalling everything.
  if (reached == UINT64_MAX) check(VK_ERROR_DEVICE_LOST, "waiting");
  for (std::uint64_t known = finished_; known < reached && !finished_.compare_exchange_weak(known, reached);) {
  }
  return reached >= submission;
}

void Queue::wait_for(std::uint64_t submission) {
  using namespace std::chrono_literals;
  if (submitted_ < submission) {
    const std::scoped_lock lock(mutex_);
    submit();
  }
  // Waking from a sleep takes longer than a small plan does, so it looks for a while first. Software needs the core.
  const auto patience = std::chrono::steady_clock::now() + (gpu_.adapter.is_software() ? 0ms : 3ms);
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &timeline_,
                                 .pValues = &submission};
  while (!has_finished(submission)) {
    if (std::chrono::steady_clock::now() >= patience)
      check(api().vkWaitSemaphores(gpu_.handle, &info, UINT64_MAX), "waiting");
  }
}

void Queue::finish() {
  std::unique_lock lock(mutex_);
  check(VK_SUCCESS, "waiting");
  const std::uint64_t submission = submit();
  lock.unlock();
  wait_for(submission);
  lock.lock();
  collect();
}

}  // namespace frit::vulkan
