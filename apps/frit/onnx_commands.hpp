#pragma once

#include <frit/onnx/model.hpp>
#include <map>
#include <string>
#include <vector>

namespace CLI {
class App;
}

void add_run_command(CLI::App& app);
void add_bench_command(CLI::App& app);

// `frit::inspect_file` that also knows ONNX.
std::string inspect_with_onnx(const std::filesystem::path& path);

// The arguments that `run` and `bench` share.
struct OnnxArguments {
  void add_to(CLI::App& command);
  [[nodiscard]] frit::onnx::Model load() const;
  // Reads each NAME=FILE.npy to the CPU.
  [[nodiscard]] std::map<std::string, frit::Tensor> read_inputs(const frit::onnx::Model& loaded) const;

  std::string model;
  std::string device;
  std::vector<std::string> inputs;
};

// .npy lacks bfloat16 and the 8-bit floats, so float32 stands for them.
inline bool fits_npy(frit::DType dtype) {
  return dtype != frit::bfloat16 && (!is_floating(dtype) || item_size(dtype) != 1);
}

// A name from a model, with its control characters escaped.
std::string escaped_name(const std::string& name);
