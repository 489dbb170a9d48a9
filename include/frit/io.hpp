#pragma once

#include <filesystem>

#include "frit/parameter.hpp"

namespace frit {

/// Writes tensors as a safetensors file. If that fails, a file that was there stays whole.
FRIT_API void save(const StateDict& tensors, const std::filesystem::path& path);

/// Reads a safetensors file to `device`.
FRIT_API StateDict load(const std::filesystem::path& path, Device device = default_device());

/// Reads an IDX file, the format of MNIST, plain or gzip, to the CPU. 8- and 16-bit signed integers become int32.
FRIT_API Tensor read_idx(const std::filesystem::path& path);

}  // namespace frit
