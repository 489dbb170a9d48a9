#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/codegen/dispatch.hpp"
#include "backends/cuda/library_call.hpp"
#include "kernel/memory.hpp"

namespace frit::cuda {

// A generated kernel on a device.
class Function {
 public:
  Function(Gpu& gpu, const std::string& binary);
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function();

  [[nodiscard]] CUfunction get() const { return function_; }
  // Lets launches ask for this much shared memory. It needs the device's `Lock`.
  void allow_shared_bytes(unsigned bytes);

 private:
  Gpu& gpu_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
  unsigned shared_bytes_ = 0;
};

// What one run works on.
struct Bindings {
  std::span<const kernel::Block> slots;  // Without the workspace, which is the slot after them.
  std::span<const Scalar> params;
  void* workspace = nullptr;
  void* fault_log = nullptr;

  [[nodiscard]] std::byte* address_of(int slot) const {
    return static_cast<std::byte*>(slot < std::ssize(slots) ? slots[slot].handle : workspace);
  }
};

// A kernel or a library call, which can be started on a stream or be a node of a graph. Every use needs the device's
// `Lock`.
class Command {
 public:
  Command() = default;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  virtual ~Command() = default;

  // Takes a run's addresses and scalars. True if any differs from the last run's.
  virtual bool bind(const Bindings& bindings) = 0;
  // Times a library's algorithms, and keeps the fastest.
  virtual void tune() {}
  // Builds and times another implementation, and keeps the faster. A costly one waits until the plan has run often.
  virtual void choose(const Bindings& /*bindings*/, bool /*has_run_often*/) {}
  [[nodiscard]] virtual bool fits_graph() const { return true; }
  virtual void enqueue(CUstream stream) = 0;
  virtual CUgraphNode add_to(CUgraph graph, std::span<const CUgraphNode> after) = 0;
  // Gives its node what it was last bound to. False if the graph has to be made anew.
  virtual bool patch(CUgraphExec graph, CUgraphNode node) = 0;
};

// In a graph, one that `overlaps` starts while the kernel before it still runs.
std::unique_ptr<Command> kernel_command(std::shared_ptr<Function> function, const codegen::Dispatch& dispatch,
                                        bool overlaps = false);
// The library's own workspace starts `workspace_offset` bytes into the run's.
std::unique_ptr<Command> library_command(Gpu& gpu, std::shared_ptr<LibraryCall> call, const kernel::Launch& launch,
                                         std::int64_t workspace_offset = 0);

}  // namespace frit::cuda
