#pragma once

#include <filesystem>

#include "frit/parameter.hpp"

namespace frit {

/// Writes tensors as a safetensors file. If that fails, a file that was there stays whole.
FRIT_API void save(const StateDict& tensors, const std::filesystem::path& path);

/// Reads a safetensors file to `device`.
FRIT_API StateDict load(const std::filesystem::path& path, Device device = default_device());

/// Writes a tensor as NumPy's `.npy`. If that fails, a file that was there stays whole.
FRIT_API void save_npy(const Tensor& tensor, const std::filesystem::path& path);

/// Reads a `.npy` file of any version, order and endianness to `device`.
FRIT_API Tensor load_npy(const std::filesystem::path& path, Device device = default_device());

struct NpzOptions {
  bool compressed = false;
};

/// Writes tensors as NumPy's `.npz`. If that fails, a file that was there stays whole.
FRIT_API void save_npz(const StateDict& tensors, const std::filesystem::path& path, const NpzOptions& options = {});

/// Reads an `.npz` file, compressed or not, to `device`.
FRIT_API StateDict load_npz(const std::filesystem::path& path, Device device = default_device());

/// Reads an IDX file, the format of MNIST, plain or gzip, to the CPU.
FRIT_API Tensor read_idx(const std::filesystem::path& path);

}  // namespace frit
