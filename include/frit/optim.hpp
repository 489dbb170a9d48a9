#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frit/parameter.hpp"

// Optimizers, with PyTorch's arguments, defaults and arithmetic.
namespace frit::optim {

/// Settings by PyTorch's names, such as "lr"; "betas" is "beta1" and "beta2", and truth values are 0 or 1.
using Hyperparameters = std::map<std::string, double, std::less<>>;

/// Parameters that share their settings, which may be changed between steps.
struct ParamGroup {
  std::vector<Parameter> params;
  Hyperparameters options = {};
};

/// The base of optimizers. A derived class writes `update` with ordinary tensor operations, and gets them fused and
/// done in place.
class FRIT_API Optimizer {
 public:
  /// One parameter's step.
  struct FRIT_API Update {
    Tensor value;  ///< To be replaced by the new value.
    Tensor grad;   ///< In float32 if the parameter is narrower.
    Tensor step;  ///< A zero-rank int32 tensor: 1 for the parameter's first step, and 0 if the results will be dropped.
    StateDict states;

    /// A tensor that is kept between steps. It starts as zeros like `grad`.
    Tensor& state(const std::string& name);
  };

  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) noexcept = default;
  virtual ~Optimizer() = default;

  /// Clears the gradients.
  void zero_grad();
  /// Updates every parameter that has a gradient, and runs the recorded work as one plan. If that raises `OutOfMemory`,
  /// or a gradient depends on a bad index, the parameters and the optimizer stay as they were. On a GPU the
  /// `IndexError` may come from one of the next two steps, once that has made its own update.
  void step() { step_unless({}); }
  /// `step`, which changes nothing if the zero-rank bool tensor `skip` is true. The device decides, so nothing waits.
  virtual void step_unless(const Tensor& skip);

  /// Adds parameters; settings that the group leaves out are the optimizer's.
  void add_param_group(ParamGroup group);
  [[nodiscard]] std::vector<ParamGroup>& param_groups() { return groups_; }
  [[nodiscard]] const std::vector<ParamGroup>& param_groups() const { return groups_; }
  /// The first group's learning rate.
  [[nodiscard]] double lr() const;
  /// Sets every group's learning rate.
  void set_lr(double rate);
  /// What is kept for a parameter, with its count of steps as "step"; empty before its first step.
  [[nodiscard]] StateDict state(const Parameter& parameter) const;

  /// A snapshot of what is kept and of the groups' settings, ready for `save`. The keys are the paths into PyTorch's
  /// nested form, such as "state.0.exp_avg" and "param_groups.0.lr".
  [[nodiscard]] virtual StateDict state_dict() const;
  /// Takes the state of an optimizer of this kind, whose parameters were listed in the same order. A mismatch raises an
  /// error that lists every bad key, and changes nothing.
  virtual void load_state_dict(const StateDict& state);

 protected:
  Optimizer(std::vector<Parameter> params, Hyperparameters defaults);

  virtual void update(Update& update, const Hyperparameters& options) = 0;

 private:
  void update_all(const Tensor& skip, const Tensors& witnesses);

  Hyperparameters defaults_;
  std::vector<ParamGroup> groups_;
  std::map<std::shared_ptr<Tensor>, StateDict> states_;
};

/// Scales the gradients, if need be, so that their joint norm is at most `max_norm`. Returns the norm that they had.
/// Nothing waits for the device.
FRIT_API Tensor clip_grad_norm(const std::vector<Parameter>& params, double max_norm, double norm_type = 2);

struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  std::int64_t growth_interval = 2000;  ///< Steps without an overflow, after which the scale grows.
  bool enabled = true;
};

/// Keeps float16 gradients from vanishing: scales the loss up, and skips the steps whose gradients overflow. The scale
/// lives on the device, so only `get_scale` waits for it.
class FRIT_API GradScaler {
 public:
  explicit GradScaler(const GradScalerOptions& options = {});

  /// The loss to call `backward` on.
  Tensor scale(const Tensor& loss);
  /// Divides the gradients by the scale, so that they can be clipped. Otherwise `step` does it.
  void unscale(Optimizer& optimizer);
  /// Steps the optimizer, unless a gradient is infinite or NaN.
  void step(Optimizer& optimizer);
  /// Adjusts the scale, once every optimizer has stepped.
  void update();

  /// Whether a gradient has overflowed, as a zero-rank bool tensor; undefined until the optimizer's are unscaled.
  [[nodiscard]] Tensor overflowed(const Optimizer& optimizer) const;
  [[nodiscard]] double get_scale() const;
  /// The scale, and the steps since it last changed.
  [[nodiscard]] StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

 private:
  GradScalerOptions options_;
  Tensor scale_;
  Tensor good_steps_;
  std::vector<std::pair<const Optimizer*, Tensor>> overflowed_;
  bool has_failed_ = false;  // The last step raised, so `overflowed_` is of gradients that the next ones replace.
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

/// Stochastic gradient descent.
class FRIT_API SGD : public Optimizer {
 public:
  explicit SGD(std::vector<Parameter> params, const SGDOptions& options = {});

 protected:
  void update(Update& update, const Hyperparameters& options) override;
};

struct AdamOptions {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
  bool maximize = false;
};

/// Adam, whose weight decay is added to the gradient.
class FRIT_API Adam : public Optimizer {
 public:
  explicit Adam(std::vector<Parameter> params, const AdamOptions& options = {});

 protected:
  void update(Update& update, const Hyperparameters& options) override;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
  bool maximize = false;
};

/// Adam, whose weight decay shrinks the parameters directly.
class FRIT_API AdamW : public Optimizer {
 public:
  explicit AdamW(std::vector<Parameter> params, const AdamWOptions& options = {});

 protected:
  void update(Update& update, const Hyperparameters& options) override;
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  bool maximize = false;
};

/// Divides each gradient by the root of its running mean square or, if `centered`, of its running variance.
class FRIT_API RMSprop : public Optimizer {
 public:
  explicit RMSprop(std::vector<Parameter> params, const RMSpropOptions& options = {});

 protected:
  void update(Update& update, const Hyperparameters& options) override;
};

}  // namespace frit::optim

namespace frit::detail {

// For bindings. Settings that are left out have their defaults.
FRIT_API std::unique_ptr<optim::Optimizer> built_in_optimizer(std::string_view name, std::vector<Parameter> params,
                                                              const optim::Hyperparameters& settings);

}  // namespace frit::detail
