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
  /// The receiver may write a copy. By default only a reversed view is copied, since PyTorch cannot take one.
  std::optional<bool> copy = {};
};

/// Evaluates a CPU or CUDA tensor, waits for it, and exports its memory as read-only.
FRIT_API DLPackTensor to_dlpack(const Tensor& x, const ExportOptions& options = {});

struct ImportOptions {
  bool copy = true;  ///< Without it the memory is borrowed, and the caller must not write it while a tensor needs it.
};

/// A tensor with the elements of `source`. On CUDA, its producer must have ordered its work before the default stream.
FRIT_API Tensor from_dlpack(DLPackTensor source, const ImportOptions& options = {});

}  // namespace frit
