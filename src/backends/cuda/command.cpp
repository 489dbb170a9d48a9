#include "backends/cuda/command.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "backends/codegen/cuda/dialect.hpp"
#include "backends/cuda/tensor_maps.hpp"

namespace frit::cuda {
namespace {

class KernelCommand final : public Command {
 public:
  KernelCommand(std::shared_ptr<Function> function, const codegen::Dispatch& dispatch, bool overlaps)
      : function_(std::move(function)),
        threads_(static_cast<unsigned>(dispatch[0].threads)),
        maps_(dispatch[0]),
        overlaps_(overlaps && driver().add_edges != nullptr) {
    const std::int64_t block = codegen::cuda::block_bytes(dispatch[0]);
    const std::int64_t words = codegen::cuda::first_word_offset(dispatch[0]);
    parameter_.resize(block * codegen::cuda::block_count(dispatch), std::byte{0xff});
    std::int64_t start = 0;
    for (const codegen::Kernel& member : dispatch) {
      for (std::int64_t i = 0; i < std::ssize(member.buffers); ++i)
        addresses_.emplace_back(start + 8 * i, member.buffers[i].slot);
      if (member.uses_fault_log) logs_.push_back(start + words - 8);
      put(start + words, workgroups_);
      for (std::int64_t i = 0; i < std::ssize(member.arguments); ++i) {
        const codegen::Argument& argument = member.arguments[i];
        if (argument.param >= 0) {
          changing_.emplace_back(start + words + 4 + 4 * i, argument);
        } else {
          put(start + words + 4 + 4 * i, argument.word({}));
        }
      }
      if (member.workgroups > INT32_MAX - workgroups_)
        fail<DeviceError>("an operation is too large for cuda: it takes more than 2^31 thread blocks");
      workgroups_ += static_cast<unsigned>(member.workgroups);
      shared_bytes_ = std::max(shared_bytes_, static_cast<unsigned>(member.row_cache_bytes));
      start += block;
    }
    function_->allow_shared_bytes(shared_bytes_);
  }

  bool bind(const Bindings& bindings) override {
    bool changed = maps_.bind(bindings);
    for (const auto& [at, slot] : addresses_) changed |= put(at, bindings.address_of(slot));
    for (const std::int64_t at : logs_) changed |= put(at, bindings.fault_log);
    for (const auto& [at, argument] : changing_) changed |= put(at, argument.word(bindings.params));
    return changed;
  }

  void enqueue(CUstream stream) override {
    check(driver().cuLaunchKernel(function_->get(), workgroups_, 1, 1, threads_, 1, 1, shared_bytes_, stream,
                                  parameters(), nullptr),
          "starting a kernel");
  }

  CUgraphNode add_to(CUgraph graph, std::span<const CUgraphNode> after) override {
    CUgraphNode node = nullptr;
    const CUDA_KERNEL_NODE_PARAMS launch = as_node();
    CUgraphNodeType before = CU_GRAPH_NODE_TYPE_EMPTY;
    if (overlaps_ && after.size() == 1) check(driver().cuGraphNodeGetType(after[0], &before), "making a graph");
    const bool overlaps = before == CU_GRAPH_NODE_TYPE_KERNEL;
    check(driver().cuGraphAddKernelNode(&node, graph, after.data(), overlaps ? 0 : after.size(), &launch),
          "making a graph");
    // A `CUgraphEdgeData` for programmatic dependent launch: the port that it comes from, and its type.
    constexpr std::array<unsigned char, 8> programmatic{1, 0, 1};
    if (overlaps) check(driver().add_edges(graph, after.data(), &node, programmatic.data(), 1), "making a graph");
    return node;
  }

  bool patch(CUgraphExec graph, CUgraphNode node) override {
    const CUDA_KERNEL_NODE_PARAMS launch = as_node();
    return driver().cuGraphExecKernelNodeSetParams(graph, node, &launch) == CUDA_SUCCESS;
  }

 private:
  // True if that changed it.
  template <class Value>
  bool put(std::int64_t at, Value value) {
    const auto bytes = std::as_bytes(std::span(&value, 1));
    if (std::equal(bytes.begin(), bytes.end(), parameter_.begin() + at)) return false;
    std::ranges::copy(bytes, parameter_.begin() + at);
    return true;
  }

  void** parameters() {
    parameter_addresses_ = {parameter_.data(), maps_.parameter()};
    return parameter_addresses_.data();
  }

  CUDA_KERNEL_NODE_PARAMS as_node() {
    return {function_->get(), workgroups_, 1, 1, threads_, 1, 1, shared_bytes_, parameters()};
  }

  std::shared_ptr<Function> function_;
  unsigned threads_;
  TensorMaps maps_;
  bool overlaps_;
  unsigned workgroups_ = 0;
  unsigned shared_bytes_ = 0;
  std::vector<std::byte> parameter_;
  std::array<void*, 2> parameter_addresses_{};
  std::vector<std::pair<std::int64_t, int>> addresses_;  // Where each goes, and its slot.
  std::vector<std::int64_t> logs_;                       // Where the address of the fault log goes.
  std::vector<std::pair<std::int64_t, codegen::Argument>> changing_;
};

// A library's arguments are out of reach, so its call is captured as a child graph for each set of addresses.
class LibraryCommand final : public Command {
 public:
  LibraryCommand(Gpu& gpu, std::shared_ptr<LibraryCall> call, const kernel::Launch& launch,
                 std::int64_t workspace_offset)
      : gpu_(gpu), call_(std::move(call)), tunes_(!launch.deterministic), workspace_offset_(workspace_offset) {
    kernel::Launch::for_each_buffer(launch,
                                    [&](const kernel::Operand& operand, bool) { operands_.push_back(operand); });
  }

  bool bind(const Bindings& bindings) override {
    Addresses addresses;
    for (const kernel::Operand& operand : operands_) {
      const std::int64_t skipped =
          operand.offset.resolve(bindings.params) * static_cast<std::int64_t>(item_size(operand.dtype));
      addresses.push_back(bindings.address_of(operand.buffer) + skipped);
    }
    addresses.push_back(call_->workspace_bytes() > 0 ? static_cast<std::byte*>(bindings.workspace) + workspace_offset_
                                                     : nullptr);
    return std::exchange(addresses_, addresses) != addresses;
  }

  void tune() override {
    if (tunes_) call_->tune(gpu_, addresses_);
  }

  [[nodiscard]] bool fits_graph() const override { return call_->can_be_captured(); }

  void enqueue(CUstream stream) override { call_->enqueue(addresses_, stream); }

  CUgraphNode add_to(CUgraph graph, std::span<const CUgraphNode> after) override {
    CUgraphNode node = nullptr;
    captured_.clear();
    check(driver().cuGraphAddChildGraphNode(&node, graph, after.data(), after.size(), captured()), "making a graph");
    return node;
  }

  bool patch(CUgraphExec graph, CUgraphNode node) override {
    return driver().cuGraphExecChildGraphNodeSetParams(graph, node, captured()) == CUDA_SUCCESS;
  }

 private:
  using Addresses = SmallVector<void*, 12>;

  CUgraph captured() {
    constexpr std::size_t most_captured = 8;
    const auto found = std::ranges::find_if(captured_, [&](const auto& entry) { return entry.first == addresses_; });
    if (found != captured_.end()) return found->second.get();
    if (captured_.size() == most_captured) captured_.erase(captured_.begin());
    return captured_.emplace_back(addresses_, gpu_.capture([&](CUstream stream) { enqueue(stream); })).second.get();
  }

  Gpu& gpu_;
  std::shared_ptr<LibraryCall> call_;
  bool tunes_;
  std::int64_t workspace_offset_;
  std::vector<kernel::Operand> operands_;
  Addresses addresses_;
  std::vector<std::pair<Addresses, Owned<CUgraph>>> captured_;
};

}  // namespace

Function::Function(Gpu& gpu, const std::string& binary) : gpu_(gpu) {
  const Gpu::Scope scope(gpu);
  check(driver().cuModuleLoadData(&module_, binary.data()), "loading a kernel");
  check(driver().cuModuleGetFunction(&function_, module_, "run"), "loading a kernel");
}

void Function::allow_shared_bytes(unsigned bytes) {
  if (bytes <= shared_bytes_) return;
  check(
      driver().cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, static_cast<int>(bytes)),
      "loading a kernel");
  shared_bytes_ = bytes;
}

Function::~Function() {
  const Gpu::Scope scope(gpu_);
  driver().cuModuleUnload(module_);
}

std::unique_ptr<Command> kernel_command(std::shared_ptr<Function> function, const codegen::Dispatch& dispatch,
                                        bool overlaps) {
  return std::make_unique<KernelCommand>(std::move(function), dispatch, overlaps);
}

std::unique_ptr<Command> library_command(Gpu& gpu, std::shared_ptr<LibraryCall> call, const kernel::Launch& launch,
                                         std::int64_t workspace_offset) {
  return std::make_unique<LibraryCommand>(gpu, std::move(call), launch, workspace_offset);
}

}  // namespace frit::cuda
