#pragma once

#include <memory>

#include "frit/tensor.hpp"

struct DLManagedTensorVersioned;

// Exchange with other libraries, through DLPack 1.x.
namespace frit {

struct FRIT_API DLPackDeleter {
  void operator()(DLManagedTensorVersioned* tensor) const;
};

/// Owns a DLPack tensor. `release()` hands it to another library.
using DLPackTensor = std::unique_ptr<DLManagedTensorVersioned, DLPackDeleter>;

struct ExportOptions {
  /// Unless it is false the receiver gets a copy, which it may write. Shared memory must only be read.
  std::optional<bool> copy = {};
  /// The receiver's `CUstream`, whose later work is made to wait for the tensor. Without one, the call itself waits.
  std::optional<void*> stream = {};
};

/// Evaluates a CPU or CUDA tensor, and exports it.
FRIT_API DLPackTensor to_dlpack(const Tensor& x, const ExportOptions& options = {});

struct ImportOptions {
  bool copy = true;  ///< Without it the memory is borrowed, and the caller must not write it while a tensor needs it.
};

/// A tensor with the elements of `source`. On CUDA, its producer must have ordered its work before the default stream;
/// the host waits for nothing.
FRIT_API Tensor from_dlpack(DLPackTensor source, const ImportOptions& options = {});

}  // namespace frit
