#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "frit/nn/module.hpp"
#include "frit/onnx/api.hpp"

namespace frit::onnx {

struct ExportOptions {
  std::vector<std::string> input_names = {};   ///< By default "input", or "input_0" and so on.
  std::vector<std::string> output_names = {};  ///< By default "output", or "output_0" and so on.
  int opset_version = 17;                      ///< From 14 to 23.
  bool dynamic_batch = true;                   ///< Otherwise the file takes only the examples' shapes.
  /// Each input's batch axis, or nothing if it has none. By default it is axis 0 of the first input that has axes, and
  /// of the others that are as long.
  std::vector<std::optional<std::int64_t>> batch_axes = {};
  /// The large batch size that the traces are verified at. Lower it if the model has a limit.
  std::int64_t verified_batch = 1009;
  /// If the file would have more bytes than this, or than the format's 2 GB, the weights go to `path` + ".data".
  std::int64_t external_data_threshold = INT32_MAX;
};

/// From a model's inputs to its outputs.
using Forward = std::function<Tensors(const Tensors& inputs)>;

/// Traces `forward` and writes it as an ONNX file, in which the tensors of `weights` keep their names. If that fails,
/// or the process is killed, a model that was there stays whole.
FRIT_ONNX_API void export_function(const Forward& forward, const StateDict& weights, const Tensors& example_inputs,
                                   const std::filesystem::path& path, const ExportOptions& options = {});

/// The same for a `forward` that calls `module`, which is in evaluation mode meanwhile.
FRIT_ONNX_API void export_model(nn::Module& module, const Forward& forward, const Tensors& example_inputs,
                                const std::filesystem::path& path, const ExportOptions& options = {});

/// The same for a module that takes one tensor, and returns one or a vector of them.
template <std::derived_from<nn::Module> M>
void export_model(M& module, const Tensor& example_input, const std::filesystem::path& path,
                  const ExportOptions& options = {}) {
  export_model(
      module, [&](const Tensors& inputs) { return Tensors{module(inputs[0])}; }, {example_input}, path, options);
}

}  // namespace frit::onnx
