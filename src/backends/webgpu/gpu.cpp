#include "backends/webgpu/gpu.hpp"

#include <wgpu.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <utility>

#include "core/os.hpp"
#include "core/text.hpp"

namespace frit::webgpu {
namespace {

std::string_view view_of(WGPUStringView string) {
  if (string.data == nullptr) return {};
  return string.length == WGPU_STRLEN ? std::string_view(string.data) : std::string_view(string.data, string.length);
}

std::vector<Adapter> find_adapters() {
  os::watch_for_fork();
  WGPUInstanceExtras extras{.chain = {.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
                            .backends = WGPUInstanceBackend_Primary,
                            .flags = WGPUInstanceFlag_DiscardHalLabels};
  const WGPUInstanceDescriptor descriptor{.nextInChain = &extras.chain};
  WGPUInstance instance = wgpuCreateInstance(&descriptor);
  if (instance == nullptr) return {};
  std::vector<WGPUAdapter> handles(wgpuInstanceEnumerateAdapters(instance, nullptr, nullptr));
  if (!handles.empty()) wgpuInstanceEnumerateAdapters(instance, nullptr, handles.data());
  std::vector<Adapter> found;
  for (const WGPUAdapterType type :
       {WGPUAdapterType_DiscreteGPU, WGPUAdapterType_IntegratedGPU, WGPUAdapterType_Unknown, WGPUAdapterType_CPU}) {
    for (WGPUAdapter handle : handles) {
      WGPUAdapterInfo info{.adapterType = WGPUAdapterType_Unknown};
      wgpuAdapterGetInfo(handle, &info);
      const char* other = info.backendType == WGPUBackendType_Metal ? "Metal" : "DirectX 12";
      if (info.adapterType == type) {
        found.push_back(
            {handle, text(view_of(info.device), ", ", info.backendType == WGPUBackendType_Vulkan ? "Vulkan" : other),
             std::string(view_of(info.description)), type == WGPUAdapterType_CPU});
      }
      wgpuAdapterInfoFreeMembers(info);
    }
  }
  return found;
}

void lower_to_defaults(WGPULimits& limits) {
  limits.maxStorageBufferBindingSize = 128 << 20;
  limits.maxBufferSize = 256 << 20;
  limits.maxStorageBuffersPerShaderStage = 8;
  limits.maxUniformBufferBindingSize = 64 << 10;
  limits.maxComputeWorkgroupStorageSize = 16 << 10;
  limits.maxComputeInvocationsPerWorkgroup = 256;
  limits.maxComputeWorkgroupSizeX = 256;
  limits.maxComputeWorkgroupsPerDimension = 65535;
  limits.minUniformBufferOffsetAlignment = 256;
  limits.minStorageBufferOffsetAlignment = 256;
}

}  // namespace

const std::vector<Adapter>& adapters() {
  static const auto* const found = new std::vector<Adapter>(find_adapters());
  return *found;
}

// A failed call returns an invalid handle, not null, and using one aborts. So every call that can fail is in a scope.
class Gpu::ErrorScope {
 public:
  explicit ErrorScope(Gpu& gpu) : gpu_(gpu) {
    gpu.check_alive();
    for (const WGPUErrorFilter filter : filters) wgpuDevicePushErrorScope(gpu.device_, filter);
  }
  ErrorScope(const ErrorScope&) = delete;
  ErrorScope& operator=(const ErrorScope&) = delete;
  ~ErrorScope() { pop(); }

  bool out_of_memory() {
    pop();
    return type_ == WGPUErrorType_OutOfMemory;
  }

  void raise(std::string_view doing) {
    pop();
    gpu_.check_alive();
    if (type_ == WGPUErrorType_OutOfMemory) fail<OutOfMemory>("out of memory on ", gpu_.name_, " while ", doing);
    if (type_ != WGPUErrorType_NoError) fail<DeviceError>(gpu_.name_, " failed while ", doing, ": ", message_);
  }

 private:
  static constexpr std::array filters{WGPUErrorFilter_Validation, WGPUErrorFilter_OutOfMemory};

  void pop() {
    const auto record = [](WGPUPopErrorScopeStatus, WGPUErrorType type, WGPUStringView message, void* self, void*) {
      auto& scope = *static_cast<ErrorScope*>(self);
      if (scope.type_ != WGPUErrorType_NoError) return;
      scope.type_ = type;
      scope.message_ = view_of(message);
    };
    for (; open_ > 0; --open_) {
      wgpuDevicePopErrorScope(gpu_.device_,
                              {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = record, .userdata1 = this});
    }
  }

  Gpu& gpu_;
  std::size_t open_ = filters.size();
  WGPUErrorType type_ = WGPUErrorType_NoError;
  std::string message_;
};

Gpu::Gpu(Device device, const Adapter& adapter, bool default_limits) : name_(device) {
  wgpuAdapterGetLimits(adapter.handle, &limits_);
  if (default_limits) lower_to_defaults(limits_);
  // The default callbacks panic. These run under wgpu's lock, so they only take note.
  const auto on_lost = [](const WGPUDevice*, WGPUDeviceLostReason, WGPUStringView, void* lost, void*) {
    *static_cast<std::atomic<bool>*>(lost) = true;
  };
  const auto on_error = [](const WGPUDevice*, WGPUErrorType, WGPUStringView, void* lost, void*) {
    *static_cast<std::atomic<bool>*>(lost) = true;
  };
  std::vector<WGPUFeatureName> features;
  const auto add_feature = [&](WGPUFeatureName feature) {
    const bool has = !default_limits && wgpuAdapterHasFeature(adapter.handle, feature) != 0;
    if (has) features.push_back(feature);
    return has;
  };
  has_timestamps_ = add_feature(WGPUFeatureName_TimestampQuery);
  has_float16_ = add_feature(WGPUFeatureName_ShaderF16);
  has_subgroups_ = add_feature(static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup));
  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = features.size(),
      .requiredFeatures = features.data(),
      .requiredLimits = &limits_,
      .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_lost, .userdata1 = &lost_},
      .uncapturedErrorCallbackInfo = {.callback = on_error, .userdata1 = &lost_}};
  std::string refusal;
  const auto on_device = [](WGPURequestDeviceStatus, WGPUDevice opened, WGPUStringView message, void* target,
                            void* reason) {
    *static_cast<WGPUDevice*>(target) = opened;
    *static_cast<std::string*>(reason) = view_of(message);
  };
  wgpuAdapterRequestDevice(adapter.handle, &descriptor,
                           {.mode = WGPUCallbackMode_AllowSpontaneous,
                            .callback = on_device,
                            .userdata1 = static_cast<void*>(&device_),
                            .userdata2 = &refusal});
  if (device_ == nullptr) fail<DeviceError>("cannot open ", device, " (", adapter.description, "): ", refusal);
  queue_ = wgpuDeviceGetQueue(device_);
  readback_ = create_buffer(readback_bytes, Usage::Readback);
  if (readback_ == nullptr) fail<OutOfMemory>("out of memory on ", device, " while opening it");
}

void Gpu::check_alive() const {
  if (lost_) fail<DeviceLost>(name_, " was lost, and its tensors with it; restart the program");
}

WGPUBuffer Gpu::create_buffer(std::int64_t bytes, Usage usage) {
  WGPUBufferUsage flags = WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc;
  if (usage != Usage::Storage) flags = usage == Usage::Arguments ? WGPUBufferUsage_Uniform : WGPUBufferUsage_MapRead;
  const WGPUBufferDescriptor descriptor{.usage = flags | WGPUBufferUsage_CopyDst,
                                        .size = static_cast<std::uint64_t>(bytes)};
  ErrorScope scope(*this);
  Owned<WGPUBuffer> buffer(wgpuDeviceCreateBuffer(device_, &descriptor), wgpuBufferRelease);
  if (scope.out_of_memory()) {
    wgpuDevicePoll(device_, 1U, nullptr);  // Lets go of destroyed buffers, for the caller's next try.
    return nullptr;
  }
  scope.raise("allocating");
  return buffer.release();
}

void Gpu::destroy_buffer(WGPUBuffer buffer) {
  wgpuBufferDestroy(buffer);
  wgpuBufferRelease(buffer);
}

Pipeline Gpu::create_pipeline(const codegen::wgsl::Shader& shader, const std::string& code) {
  std::vector<WGPUBindGroupLayoutEntry> entries{
      {.binding = 0, .visibility = WGPUShaderStage_Compute, .buffer = {.type = WGPUBufferBindingType_Uniform}}};
  for (const codegen::wgsl::Binding& binding : shader.bindings) {
    entries.push_back(
        {.binding = static_cast<std::uint32_t>(entries.size()),
         .visibility = WGPUShaderStage_Compute,
         .buffer = {.type = binding.written ? WGPUBufferBindingType_Storage : WGPUBufferBindingType_ReadOnlyStorage}});
  }
  ErrorScope scope(*this);
  const WGPUBindGroupLayoutDescriptor group_descriptor{.entryCount = entries.size(), .entries = entries.data()};
  Owned<WGPUBindGroupLayout> group(wgpuDeviceCreateBindGroupLayout(device_, &group_descriptor),
                                   wgpuBindGroupLayoutRelease);
  const std::array groups{group.get()};
  const WGPUPipelineLayoutDescriptor layout_descriptor{.bindGroupLayoutCount = 1, .bindGroupLayouts = groups.data()};
  const Owned<WGPUPipelineLayout> layout(wgpuDeviceCreatePipelineLayout(device_, &layout_descriptor),
                                         wgpuPipelineLayoutRelease);
  const WGPUShaderSourceWGSL source{.chain = {.sType = WGPUSType_ShaderSourceWGSL}, .code = {code.data(), code.size()}};
  const WGPUShaderModuleDescriptor module_descriptor{.nextInChain = &source.chain};
  const Owned<WGPUShaderModule> module(wgpuDeviceCreateShaderModule(device_, &module_descriptor),
                                       wgpuShaderModuleRelease);
  const WGPUComputePipelineDescriptor descriptor{
      .layout = layout.get(), .compute = {.module = module.get(), .entryPoint = {"main", WGPU_STRLEN}}};
  Pipeline pipeline{std::move(group),
                    {wgpuDeviceCreateComputePipeline(device_, &descriptor), wgpuComputePipelineRelease}};
  scope.raise("compiling a kernel");
  return pipeline;
}

Owned<WGPUBindGroup> Gpu::create_bind_group(const Pipeline& pipeline, std::span<const BufferRange> ranges) {
  std::vector<WGPUBindGroupEntry> entries;
  for (const BufferRange& range : ranges) {
    entries.push_back({.binding = static_cast<std::uint32_t>(entries.size()),
                       .buffer = range.buffer,
                       .offset = static_cast<std::uint64_t>(range.offset),
                       .size = static_cast<std::uint64_t>(range.bytes)});
  }
  const WGPUBindGroupDescriptor descriptor{
      .layout = pipeline.layout.get(), .entryCount = entries.size(), .entries = entries.data()};
  ErrorScope scope(*this);
  Owned<WGPUBindGroup> group(wgpuDeviceCreateBindGroup(device_, &descriptor), wgpuBindGroupRelease);
  scope.raise("binding buffers");
  return group;
}

void Gpu::write(const BufferRange& target, const void* source) {
  // wgpu keeps a copy of each write until a submission has finished with it.
  constexpr std::int64_t most_staged = 64 << 20;
  if (!held_.empty()) submit({});
  for (std::int64_t done = 0; done < target.bytes; done += most_staged) {
    const std::int64_t bytes = std::min(most_staged, target.bytes - done);
    ErrorScope scope(*this);
    wgpuQueueWriteBuffer(queue_, target.buffer, target.offset + done, static_cast<const std::byte*>(source) + done,
                         bytes);
    scope.raise("copying to it");
    staged_bytes_ += std::max<std::int64_t>(bytes, 16 << 10);
    if (staged_bytes_ >= most_staged) wait_for(submit({}));
  }
}

std::uint64_t Gpu::encode(const std::function<void(WGPUCommandEncoder)>& commands) {
  ErrorScope scope(*this);
  const Owned<WGPUCommandEncoder> encoder(wgpuDeviceCreateCommandEncoder(device_, nullptr), wgpuCommandEncoderRelease);
  if (!held_.empty()) encode_pass(encoder.get(), held_, nullptr);
  for (const Work& item : std::exchange(held_, {})) {
    wgpuComputePipelineRelease(item.pipeline);
    wgpuBindGroupRelease(item.bindings);
  }
  for (const Readback* readback : unsent_)
    wgpuCommandEncoderCopyBufferToBuffer(encoder.get(), readback->source, 0, readback->staging, 0, readback->bytes);
  commands(encoder.get());
  const Owned<WGPUCommandBuffer> finished(wgpuCommandEncoderFinish(encoder.get(), nullptr), wgpuCommandBufferRelease);
  scope.raise("recording commands");
  staged_bytes_ = 0;
  const std::array buffers{finished.get()};
  last_submission_ = wgpuQueueSubmitForIndex(queue_, 1, buffers.data());
  for (Readback* readback : std::exchange(unsent_, {})) start_mapping(*readback, last_submission_);
  const auto on_done = [](WGPUQueueWorkDoneStatus, void* finished, void*) {
    ++*static_cast<std::atomic<std::uint64_t>*>(finished);
  };
  wgpuQueueOnSubmittedWorkDone(
      queue_, {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_done, .userdata1 = &finished_});
  return last_submission_;
}

void Gpu::encode_pass(WGPUCommandEncoder encoder, std::span<const Work> work,
                      const WGPUComputePassDescriptor* descriptor) const {
  const Owned<WGPUComputePassEncoder> pass(wgpuCommandEncoderBeginComputePass(encoder, descriptor),
                                           wgpuComputePassEncoderRelease);
  for (const Work& item : work) {
    const std::int64_t high = ceil_div(item.workgroups, limits_.maxComputeWorkgroupsPerDimension);
    wgpuComputePassEncoderSetPipeline(pass.get(), item.pipeline);
    wgpuComputePassEncoderSetBindGroup(pass.get(), 0, item.bindings, 0, nullptr);
    wgpuComputePassEncoderDispatchWorkgroups(pass.get(), static_cast<std::uint32_t>(ceil_div(item.workgroups, high)),
                                             static_cast<std::uint32_t>(high), 1);
  }
  wgpuComputePassEncoderEnd(pass.get());
}

std::uint64_t Gpu::submit(std::span<const Work> work) {
  return encode([&](WGPUCommandEncoder encoder) {
    if (!work.empty()) encode_pass(encoder, work, nullptr);
  });
}

bool Gpu::can_hold(std::size_t kernels, std::uint64_t submission) {
  constexpr std::size_t most_held = 32;
  // Each write submits what is held, so a loop with writes has to wait, or it would run ahead without limit.
  if (staged_bytes_ > 0 || held_.size() + kernels > most_held || finished_ >= submission) return false;
  wgpuDevicePoll(device_, 0U, nullptr);
  return finished_ < submission;
}

void Gpu::hold(std::span<const Work> work, double estimate) {
  held_work_ = held_work() + estimate;
  for (const Work& item : work) {
    held_.push_back(item);
    wgpuComputePipelineAddRef(item.pipeline);
    wgpuBindGroupAddRef(item.bindings);
  }
}

std::uint64_t Gpu::flush() {
  return staged_bytes_ > 0 || !held_.empty() || last_submission_ == 0 ? submit({}) : last_submission_;
}

std::vector<double> Gpu::time(std::span<const std::span<const Work>> passes) {
  constexpr std::uint32_t most_stamps = 2048;
  std::vector<double> seconds;
  wait_for(flush());
  if (!has_timestamps_) {
    for (const std::span<const Work> pass : passes) {
      const auto start = std::chrono::steady_clock::now();
      wait_for(submit(pass));
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return seconds;
  }
  ErrorScope scope(*this);
  const WGPUQuerySetDescriptor set_descriptor{.type = WGPUQueryType_Timestamp, .count = most_stamps};
  const Owned<WGPUQuerySet> queries(wgpuDeviceCreateQuerySet(device_, &set_descriptor), wgpuQuerySetRelease);
  const WGPUBufferDescriptor descriptor{.usage = WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc,
                                        .size = 8L * most_stamps};
  const Owned<WGPUBuffer> resolved(wgpuDeviceCreateBuffer(device_, &descriptor), wgpuBufferRelease);
  scope.raise("preparing to profile");
  const double tick = 1e-9 * wgpuQueueGetTimestampPeriod(queue_);
  while (seconds.size() < passes.size()) {
    const auto count =
        static_cast<std::uint32_t>(std::min<std::size_t>(passes.size() - seconds.size(), most_stamps / 2));
    encode([&](WGPUCommandEncoder encoder) {
      for (std::uint32_t i = 0; i < count; ++i) {
        const WGPUComputePassTimestampWrites writes{queries.get(), 2 * i, 2 * i + 1};
        const WGPUComputePassDescriptor timed{.timestampWrites = &writes};
        encode_pass(encoder, passes[seconds.size() + i], &timed);
      }
      wgpuCommandEncoderResolveQuerySet(encoder, queries.get(), 0, 2 * count, resolved.get(), 0);
    });
    std::vector<std::array<std::int64_t, 2>> stamps(count);
    read({resolved.get(), 0, 16L * count},
         [&](const std::byte* mapped) { std::memcpy(stamps.data(), mapped, 16L * count); });
    for (const auto& [begin, end] : stamps)
      seconds.push_back(tick * static_cast<double>(std::max<std::int64_t>(end - begin, 0)));
  }
  return seconds;
}

void Gpu::read(const BufferRange& source, const std::function<void(const std::byte*)>& consume) {
  const std::uint64_t submission = encode([&](WGPUCommandEncoder encoder) {
    wgpuCommandEncoderCopyBufferToBuffer(encoder, source.buffer, source.offset, readback_, 0, source.bytes);
  });
  Readback readback{.staging = readback_, .bytes = source.bytes};
  start_mapping(readback, submission);
  receive(readback, consume);
}

void Gpu::start_mapping(Readback& readback, std::uint64_t submission) {
  const auto on_mapped = [](WGPUMapAsyncStatus result, WGPUStringView, void* target, void*) {
    *static_cast<std::atomic<int>*>(target) = result;
  };
  readback.submission = submission;
  wgpuBufferMapAsync(readback.staging, WGPUMapMode_Read, 0, readback.bytes,
                     {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_mapped, .userdata1 = &readback.status});
}

void Gpu::read_later(Readback& readback) {
  readback.submission = 0;
  readback.status = 0;
  unsent_.push_back(&readback);
}

std::uint64_t Gpu::send(Readback& readback) { return readback.submission != 0 ? readback.submission : submit({}); }

void Gpu::receive(Readback& readback, const std::function<void(const std::byte*)>& consume) {
  while (readback.status == 0) wgpuDevicePoll(device_, 1U, &readback.submission);
  if (readback.status != WGPUMapAsyncStatus_Success) lost_ = true;
  check_alive();
  consume(static_cast<const std::byte*>(wgpuBufferGetConstMappedRange(readback.staging, 0, readback.bytes)));
  wgpuBufferUnmap(readback.staging);
}

bool Gpu::has_finished(std::uint64_t submission) {
  check_alive();
  wgpuDevicePoll(device_, 0U, nullptr);
  return finished_ >= submission;
}

void Gpu::finish() {
  std::unique_lock lock(mutex_);
  const std::uint64_t submission = flush();
  lock.unlock();
  wait_for(submission);
}

void Gpu::wait_for(std::uint64_t submission) {
  // Waking from a sleep takes longer than a small plan does, so it looks a few times first.
  constexpr int most_looks = 100;
  for (int look = 0; look < most_looks && !lost_ && finished_ < submission; ++look)
    wgpuDevicePoll(device_, 0U, nullptr);
  check_alive();
  if (finished_ < submission) wgpuDevicePoll(device_, 1U, &submission);
  check_alive();
}

}  // namespace frit::webgpu
