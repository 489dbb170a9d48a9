#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frit/nn/module.hpp"
#include "frit/onnx/api.hpp"

namespace frit::onnx {

namespace importer {
struct Program;
struct ModelAccess;
}  // namespace importer

/// One axis of an input or output.
struct Dimension {
  std::optional<std::int64_t> size = {};  ///< Nothing if any size will do.
  std::string name = {};                  ///< What the model calls such an axis, such as "batch"; it may be empty.
};

/// An input or output, as the model declares it.
struct ValueInfo {
  std::string name;
  std::optional<DType> dtype = {};                   ///< Only an output may lack it.
  std::optional<std::vector<Dimension>> shape = {};  ///< Nothing if even the rank is open.
};

/// The dtype and shape, such as "int64 [batch, 128]". Control characters are escaped.
FRIT_ONNX_API std::string to_string(const ValueInfo& info);

struct LoadOptions {
  Device device = default_device();
  /// The weights require gradients and stay as the file has them: nothing is folded into them.
  bool trainable = false;
  /// Where external data lies. By default it is the file's folder, and a model in memory may have none.
  std::filesystem::path data_folder = {};
};

/// An imported model. Each call records ordinary operations, so it fuses and has gradients. It starts in `eval` mode.
class FRIT_ONNX_API Model : public nn::Module {
 public:
  FRIT_CALLABLE

  [[nodiscard]] const std::vector<ValueInfo>& inputs() const;
  [[nodiscard]] const std::vector<ValueInfo>& outputs() const;
  /// Where it runs.
  [[nodiscard]] Device device() const;
  using Module::to;
  /// Moves it, even if it has no weights.
  void to(Device device);  // NOLINT(bugprone-derived-method-shadowing-base-method)

  /// The outputs by name, for all inputs by name. Inputs on the CPU are copied to the model's device.
  [[nodiscard]] std::map<std::string, Tensor> run(const std::map<std::string, Tensor>& inputs) const;
  /// The same in the order of `inputs()` and `outputs()`.
  [[nodiscard]] Tensors forward(const Tensors& inputs) const;
  template <std::convertible_to<Tensor>... Rest>
  [[nodiscard]] Tensors forward(const Tensor& first, const Rest&... rest) const {
    return forward(Tensors{first, rest...});
  }

  void visit_members(nn::MemberVisitor& visitor) override;

 private:
  friend struct importer::ModelAccess;

  Model() = default;

  std::shared_ptr<const importer::Program> program_;
  std::vector<Parameter> weights_;
  std::vector<nn::Buffer> buffers_;
  Device device_;
};

/// Reads an ONNX file. One that is damaged, or needs what frit lacks, raises a `FileError` that lists all of that.
FRIT_ONNX_API Model load(const std::filesystem::path& path, const LoadOptions& options = {});
/// Reads a model from memory, which is copied before the call returns.
FRIT_ONNX_API Model load(std::span<const std::byte> bytes, const LoadOptions& options = {});

/// Describes an ONNX file as text for people, even one that `load` refuses. It reads no external data.
FRIT_ONNX_API std::string inspect_file(const std::filesystem::path& path);

}  // namespace frit::onnx
