#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frit/hub.hpp"
#include "frit/llm/export.hpp"
#include "frit/nn/module.hpp"
#include "frit/quant.hpp"

namespace frit::detail {
struct LayerContext;
}

namespace frit::models {

/// A model's arguments, with transformers' names. Those that are not given stay undefined.
struct Inputs {
  Tensor input_ids = {};       ///< [batch, length].
  Tensor attention_mask = {};  ///< [batch, length]: 1 for a token, and 0 for padding.
  Tensor token_type_ids = {};  ///< Models without token types ignore them.
  /// Without an `attention_mask`, a decoder starts a new sequence wherever they do not go up by one.
  Tensor position_ids = {};
  Tensor labels = {};  ///< With them, or with the next two, the result has a `loss`.
  Tensor start_positions = {};
  Tensor end_positions = {};
  Tensor pixel_values = {};       ///< [batch, channels, height, width].
  Tensor input_features = {};     ///< [batch, mel bins, frames].
  Tensor decoder_input_ids = {};  ///< By default the `labels`, one place later.
  Tensor decoder_attention_mask = {};
  Tensor encoder_hidden_states = {};  ///< With the next, what the decoder of T5 or Whisper attends to.
  Tensor encoder_attention_mask = {};
  bool return_loss = false;                                  ///< For CLIP, whose texts and images then are pairs.
  std::shared_ptr<const detail::LayerContext> context = {};  ///< What a decoder passes to its layers.
};

/// A model's results, with transformers' names. Those that the model does not have stay undefined.
struct Output {
  Tensor loss = {};
  Tensor logits = {};
  Tensor start_logits = {};
  Tensor end_logits = {};
  Tensor last_hidden_state = {};
  Tensor pooler_output = {};
  Tensor encoder_last_hidden_state = {};
  Tensor logits_per_image = {};
  Tensor logits_per_text = {};
  Tensor text_embeds = {};
  Tensor image_embeds = {};
};

/// A part of a model, such as its embeddings or one layer. A member's name may have dots, as in
/// "attention.self.query", so one class serves all the architectures that only name their parameters differently.
class FRIT_LLM_API Block : public nn::Module {
 public:
  Tensor operator()(const Tensor& x, const Inputs& inputs);
  virtual Tensor forward(const Tensor& x, const Inputs& inputs) = 0;
};

/// Blocks that run one after the other. Their names are "0", "1" and so on.
class FRIT_LLM_API Stack final : public Block {
 public:
  Tensor forward(const Tensor& x, const Inputs& inputs) override;
  void visit_members(nn::MemberVisitor& visitor) override;

  std::vector<std::unique_ptr<Block>> blocks;
  bool gradient_checkpointing = false;
};

/// A published architecture, with the parameter names that it has in transformers.
class FRIT_LLM_API Model : public nn::Module {
 public:
  Output operator()(const Inputs& inputs);
  virtual Output forward(const Inputs& inputs) = 0;

  /// Has each layer keep only its input, and run again in the backward pass.
  void set_gradient_checkpointing(bool on);

  /// The name of its class in transformers, such as "BertForSequenceClassification".
  [[nodiscard]] const std::string& architecture() const { return architecture_; }
  /// The text of its config.json, with the changes that `load` made.
  [[nodiscard]] const std::string& config() const { return config_; }
  /// The most tokens that a row may have.
  [[nodiscard]] virtual std::int64_t max_length() const = 0;
  /// The argument that Python's first positional one stands for.
  [[nodiscard]] virtual std::string_view main_input_name() const { return "input_ids"; }

 protected:
  Model(std::string architecture, std::string config)
      : architecture_(std::move(architecture)), config_(std::move(config)) {}

 private:
  std::string architecture_;
  std::string config_;
};

struct LoadOptions {
  std::optional<Device> device = {};  ///< By default `default_device()`.
  DType dtype = float32;
  /// In place of the stored one: a name such as "BertModel", or "AutoModelForTokenClassification" for that class of
  /// the stored family. A head that the files lack gets random weights, and one that the class lacks is left out.
  std::optional<std::string> architecture = {};
  std::optional<std::int64_t> num_labels = {};  ///< Another number than the stored one makes a new output layer.
  hub::DownloadOptions download = {};
  /// Quantizes and freezes the linear layers in a decoder's blocks, one at a time as they are read.
  std::optional<quant::Scheme> quantization = {};
};

/// Loads the model that config.json names, in evaluation mode, from a folder or from a repository such as
/// "dslim/bert-base-NER". An unknown architecture or setting, and a missing or unexpected tensor, raise `FileError`.
FRIT_LLM_API std::unique_ptr<Model> load(const std::string& name, const LoadOptions& options = {});

/// A model with random weights on the default device, in training mode, for the text of a config.json.
FRIT_LLM_API std::unique_ptr<Model> create(const std::string& config);

/// What a model takes. `TextToText` is T5, and `Image` includes CLIP.
enum class Kind : std::uint8_t { Text, TextToText, Image, Speech };

/// Reads only config.json. A model that frit cannot find or does not know counts as `Text`.
FRIT_LLM_API Kind kind_of(const std::string& name, const hub::DownloadOptions& options = {});

}  // namespace frit::models
