#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "frit/parameter.hpp"

namespace frit {

namespace nn {
class Module;
}

/// Text that a safetensors file holds beside its tensors.
using Metadata = std::map<std::string, std::string>;

struct SaveOptions {
  Metadata metadata = {};
};

/// Writes tensors as a safetensors file. If that fails, or the process is killed, a file that was there stays whole.
FRIT_API void save(const StateDict& tensors, const std::filesystem::path& path, const SaveOptions& options = {});

/// Saves the module's state dict with each tied parameter once, under its first name, as `safetensors.torch` does.
FRIT_API void save_model(const nn::Module& module, const std::filesystem::path& path, const SaveOptions& options = {});

struct ShardOptions {
  std::int64_t max_shard_bytes = 5'000'000'000;  ///< Of a shard's tensors. A larger tensor gets a shard of its own.
  Metadata metadata = {};
};

/// Writes `model.safetensors` to a folder or, if that is too large, shards and `model.safetensors.index.json`. They
/// replace the folder's earlier ones all at once.
FRIT_API void save_sharded(const StateDict& tensors, const std::filesystem::path& folder,
                           const ShardOptions& options = {});

struct ReadOptions {
  Device device = default_device();
  /// Has CPU tensors use the file's own pages in place of a copy. No program may then write into the file while they
  /// live. Replacing it, as `save` does, is safe, and `load_state_dict` copies them.
  bool mmap = false;
};

/// Reads a safetensors file, one that `torch.save` wrote, the index of a sharded set, or a folder with one of those.
/// No code in a file is run. Nested tensors are named by their keys joined with dots.
FRIT_API StateDict load(const std::filesystem::path& path, const ReadOptions& options = {});
/// `load` to `device`.
FRIT_API StateDict load(const std::filesystem::path& path, Device device);

struct StoredTensor {
  std::string name;
  DType dtype;
  Shape shape;
};

struct SafetensorsInfo {
  std::vector<StoredTensor> tensors;  ///< Sorted by name.
  Metadata metadata;
  std::vector<std::filesystem::path> files;  ///< The one file, or the shards.
};

/// Describes the safetensors that `load` would read, from the headers alone.
FRIT_API SafetensorsInfo safetensors_info(const std::filesystem::path& path);

/// Writes a tensor as NumPy's `.npy`. If that fails, a file that was there stays whole.
FRIT_API void save_npy(const Tensor& tensor, const std::filesystem::path& path);

/// Reads a `.npy` file of any version, order and endianness to `device`.
FRIT_API Tensor load_npy(const std::filesystem::path& path, Device device = default_device());

struct NpzOptions {
  bool compressed = false;
};

/// Writes tensors as NumPy's `.npz`. If that fails, a file that was there stays whole.
FRIT_API void save_npz(const StateDict& tensors, const std::filesystem::path& path, const NpzOptions& options = {});

/// Reads the arrays of numbers in an `.npz` file, compressed or not, to `device`.
FRIT_API StateDict load_npz(const std::filesystem::path& path, Device device = default_device());
/// Also gives the names of the other arrays, such as those of strings, each with the reason why it is no tensor.
FRIT_API StateDict load_npz(const std::filesystem::path& path, Device device,
                            std::map<std::string, std::string>& left_out);

/// Reads an IDX file, the format of MNIST, plain or gzip, to the CPU.
FRIT_API Tensor read_idx(const std::filesystem::path& path);

}  // namespace frit
