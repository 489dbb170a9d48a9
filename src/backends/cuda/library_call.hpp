#pragma once

#include <memory>
#include <span>

#include "backends/cuda/gpu.hpp"
#include "kernel/launch.hpp"

namespace frit::cuda {

// One problem for one of NVIDIA's libraries, with the algorithms that may solve it, the likeliest first. Equal problems
// share one. Every use needs the device's `Lock`.
class LibraryCall {
 public:
  // The addresses of the anchor op's inputs, then of its outputs, then of the workspace.
  using Addresses = std::span<void* const>;

  LibraryCall() = default;
  LibraryCall(const LibraryCall&) = delete;
  LibraryCall& operator=(const LibraryCall&) = delete;
  virtual ~LibraryCall() = default;

  // Enough for any of the algorithms.
  [[nodiscard]] virtual std::int64_t workspace_bytes() const = 0;
  // False for a call that waits for the device or allocates, which a graph cannot hold.
  [[nodiscard]] virtual bool can_be_captured() const { return true; }
  void enqueue(Addresses addresses, CUstream stream) { enqueue(chosen_, addresses, stream); }
  // Times the algorithms, once, and keeps the fastest. They write only the outputs, so real operands will do.
  void tune(Gpu& gpu, Addresses addresses);

 private:
  [[nodiscard]] virtual std::size_t algorithms() const = 0;
  // Before tuning, for a call that has so far made do with one.
  virtual void find_more_algorithms() {}
  virtual void enqueue(std::size_t algorithm, Addresses addresses, CUstream stream) = 0;

  std::size_t chosen_ = 0;
  bool tuned_ = false;
};

// Everything about a launch with a library kernel that decides its call.
std::string problem_key(const kernel::Launch& launch);

// These raise if the library is missing.
void require_cublas();
void require_cudnn();

std::shared_ptr<LibraryCall> make_call(Gpu& gpu, const kernel::Matmul& op, const kernel::AnchorOp& anchor,
                                       bool deterministic);
std::shared_ptr<LibraryCall> make_call(Gpu& gpu, const kernel::Convolution& op, const kernel::AnchorOp& anchor,
                                       bool deterministic);
// Null where cuDNN has no kernel.
std::shared_ptr<LibraryCall> make_call(Gpu& gpu, const kernel::Attention& op, const kernel::AnchorOp& anchor,
                                       bool deterministic);

// Null for a routine that has a generated kernel.
std::shared_ptr<LibraryCall> make_call(Gpu& gpu, const kernel::Routine& op, const kernel::AnchorOp& anchor,
                                       bool deterministic);

}  // namespace frit::cuda
