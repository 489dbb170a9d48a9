#pragma once

#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "frit/nn/module.hpp"

namespace frit::nn {

/// One module of a model. Its counts are of elements, include the modules below it, and take tied parameters once.
struct LayerSummary {
  std::string name;  ///< Such as "layer1.0.conv1"; empty for the model itself.
  std::string type;
  int depth = 0;
  std::optional<Shape> output_shape = {};  ///< Of its first call, if it was called and returned a tensor.
  std::int64_t parameters = 0;
  std::int64_t trainable = 0;
  std::string tied_to = {};  ///< An earlier parameter that is also one of its own.
};

struct ModelSummary {
  std::vector<LayerSummary> layers;  ///< The model first, and each module before its children.
  std::int64_t parameters = 0;
  std::int64_t trainable = 0;
  std::int64_t frozen = 0;
  std::int64_t buffers = 0;
};

/// The summary as a table.
FRIT_API std::string to_string(const ModelSummary& summary);
/// Writes `to_string(summary)`.
FRIT_API std::ostream& operator<<(std::ostream& stream, const ModelSummary& summary);

}  // namespace frit::nn

namespace frit::detail {

// A module and the variables that are its own members.
struct LayerOutline {
  nn::LayerSummary layer;
  NamedParameters parameters;
  std::vector<Parameter> buffers;
};

// Does the counting for outlines in the order of `ModelSummary::layers`.
FRIT_API nn::ModelSummary count_layers(const std::vector<LayerOutline>& outlines);
// Runs `call` without gradients, and with random numbers that are not taken from the program's sequence.
FRIT_API void rehearse(const std::function<void()>& call);
FRIT_API nn::ModelSummary summarize_call(nn::Module& model, const std::function<void()>& call);

}  // namespace frit::detail

namespace frit::nn {

/// The modules of `model`, with their types and parameter counts.
FRIT_API ModelSummary summary(const Module& model);

/// The same with the shapes that `model(inputs...)` gives in evaluation mode. Buffers, modes and the random sequence
/// are afterwards as they were.
template <std::derived_from<Module> Model, class... Inputs>
  requires(sizeof...(Inputs) > 0)
ModelSummary summary(Model& model, Inputs&&... inputs) {
  return detail::summarize_call(model, [&] { model(std::forward<Inputs>(inputs)...); });
}

}  // namespace frit::nn
