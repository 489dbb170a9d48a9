#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frit/models/model.hpp"

namespace frit::models {

/// The names are those of PEFT's `LoraConfig`. A module is named by the end of its path, such as "q_proj".
struct LoraOptions {
  std::int64_t rank = 16;
  std::optional<double> alpha = {};  ///< The update is scaled by alpha / rank. By default it is twice the rank.
  double dropout = 0;                ///< Of the adapter's input, while the model is training.
  std::vector<std::string> target_modules = {};   ///< By default all linear layers but the head.
  std::vector<std::string> modules_to_save = {};  ///< They are trained whole. An encoder's head always is.
};

/// LoRA: adds a trainable product of low rank to a model's linear layers, quantized or not, and freezes the model. Its
/// parameters are all that is trained. It works through forward hooks, so the model keeps its own parameters' names.
class FRIT_LLM_API Adapter final : public nn::Module {
 public:
  /// A new adapter, which does not yet change the model's results.
  explicit Adapter(Model& model, const LoraOptions& options = {});
  /// The adapter that PEFT or `save` has written to `folder`, to go on training it.
  static Adapter load(Model& model, const std::filesystem::path& folder);

  /// Writes PEFT's two files. `base_model` is the folder or repository that the model was loaded from.
  void save(const std::filesystem::path& folder, const std::string& base_model,
            const std::optional<std::string>& revision = {}) const;
  /// The paths of the layers that it adapts.
  [[nodiscard]] std::vector<std::string> layers() const;
  /// What one of them returns with the adapter, given its input and its own output.
  [[nodiscard]] Tensor adapt(const std::string& layer, const Tensor& input, const Tensor& output, bool training) const;

  void visit_members(nn::MemberVisitor& visitor) override;

 private:
  struct Factors;

  Adapter() = default;
  void attach(Model& model);

  std::string config_;  // The text of adapter_config.json.
  std::vector<std::string> labels_;
  std::map<std::string, std::shared_ptr<Factors>> factors_;
  NamedParameters saved_;
};

}  // namespace frit::models
