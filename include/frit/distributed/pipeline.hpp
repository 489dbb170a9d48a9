#pragma once

#include <functional>

#include "frit/distributed/group.hpp"
#include "frit/nn/module.hpp"
#include "frit/optim.hpp"

namespace frit::distributed {

/// One rank's stage of a model.
struct Stage {
  std::function<Tensor(const Tensor&)> forward;  ///< From the previous stage's result, or from the model's input.
  std::vector<nn::Module*> modules = {};         ///< Those that it uses. Several stages may use one.
  std::vector<Parameter> parameters = {};        ///< Others that it uses.
};

struct PipelineOptions {
  std::optional<std::int64_t> micro_batches = {};  ///< By default four for each stage, and one if there is one stage.
  optim::GradScaler* scaler = nullptr;             ///< For float16 in a loop of your own. A `Trainer` gives its own.
};

/// Runs a model as a chain of stages, one on each rank. The parameters of other stages become empty on this one.
class FRIT_DISTRIBUTED_API Pipeline {
 public:
  using LossFunction = std::function<Tensor(const Tensor& output, const Tensor& targets)>;

  Pipeline(nn::Module& model, Stage stage, const Group& group, const PipelineOptions& options = {});

  /// The mean loss over a batch, which all ranks give. If gradients are recorded, forward and backward passes alternate
  /// over the micro-batches, and the result's `backward` hands the gradients to the parameters.
  Tensor loss(const Tensor& inputs, const Tensor& targets, const LossFunction& function) const;

  /// The last stage's output, on every rank and without gradients.
  Tensor operator()(const Tensor& inputs) const;

 private:
  class Schedule;

  struct Tied {
    Parameter parameter;
    Group holders;
  };

  std::function<Tensor(const Tensor&)> forward_;
  Group group_;
  std::int64_t micro_batches_;
  optim::GradScaler* scaler_;
  std::vector<Parameter> parameters_;
  std::vector<Tied> tied_;
};

}  // namespace frit::distributed
