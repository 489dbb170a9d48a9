// The arithmetic of SGD, Adam and RMSprop.
#include <boost/pfr/core_name.hpp>
#include <cmath>
#include <limits>

#include "frit/ops.hpp"
#include "frit/optim.hpp"
#include "ops/recording/formula_op.hpp"
#include "optim/state.hpp"

namespace frit::optim {
namespace {

using kernel::Accepts;
using ops::FormulaOp;

double setting(const Hyperparameters& options, std::string_view name) {
  const auto found = options.find(name);
  if (found == options.end()) fail<ValueError>("optimizer: a group has lost its setting '", name, "'");
  const double limit = name.starts_with("beta") ? 1 : std::numeric_limits<double>::infinity();
  if (std::isnan(found->second) || found->second < 0 || found->second >= limit) {
    fail<ValueError>("optimizer: ", name, " is ", found->second, ", outside [0, ", limit, ")");
  }
  return found->second;
}

Hyperparameters checked(Hyperparameters options) {
  for (const auto& [name, value] : options) setting(options, name);
  return options;
}

// The fields of an options struct are the one list of an optimizer's settings.
template <class Options, class Visit>
void for_each_setting(Options& options, const Visit& visit) {
  boost::pfr::for_each_field_with_name(options, [&]<class Field>(std::string_view name, Field& field) {
    if constexpr (std::is_arithmetic_v<Field>) {
      visit(name, field);
    } else {
      visit("beta1", field.first);
      visit("beta2", field.second);
    }
  });
}

template <class Options>
Hyperparameters settings_of(Options options) {
  Hyperparameters settings;
  for_each_setting(options, [&](std::string_view name, auto value) { settings.emplace(name, value); });
  return checked(settings);
}

template <class Kind, class Options>
std::unique_ptr<Optimizer> with_settings(std::vector<Parameter> params, const Hyperparameters& settings) {
  Options options;
  for_each_setting(options, [&]<class Field>(std::string_view name, Field& field) {
    if (const auto given = settings.find(name); given != settings.end()) field = static_cast<Field>(given->second);
  });
  return std::make_unique<Kind>(std::move(params), options);
}

Tensor plus_scaled(const Tensor& a, const Tensor& b, double scale) {
  static const FormulaOp op("step", Accepts::Floats, "a, b, scale", "a + b * scale");
  return op(a, b, scale);
}

Tensor descent_gradient(const Optimizer::Update& update, const Hyperparameters& options, double weight_decay) {
  const Tensor gradient = setting(options, "maximize") != 0 ? -update.grad : update.grad;
  return weight_decay != 0 ? plus_scaled(gradient, update.value, weight_decay) : gradient;
}

Tensor running_mean(const Tensor& mean, const Tensor& gradient, double kept) {
  static const FormulaOp op("moment", Accepts::Floats, "m, g, rate", "m + (g - m) * rate");
  return op(mean, gradient, 1 - kept);
}

Tensor running_square(const Tensor& squares, const Tensor& gradient, double kept) {
  static const FormulaOp op("moment", Accepts::Floats, "v, g, kept, rate", "v * kept + g * (g * rate)");
  return op(squares, gradient, kept, 1 - kept);
}

// As in PyTorch, a complex number is updated as two real ones. True if it has run `rule` on those.
template <class Rule>
bool updates_parts(Optimizer::Update& update, const Rule& rule) {
  if (!is_complex(update.value.dtype())) return false;
  const auto change_all = [&](const auto& change) {
    update.value = change(update.value);
    for (auto& [name, state] : update.states) state = change(state);
  };
  const auto parts_of = [](const Tensor& z) { return stack({real(z), imag(z)}); };
  change_all(parts_of);
  update.grad = parts_of(update.grad);
  rule();
  change_all([](const Tensor& parts) { return make_complex(parts[0], parts[1]); });
  return true;
}

void adam(Optimizer::Update& update, const Hyperparameters& options, bool decoupled) {
  if (updates_parts(update, [&] { adam(update, options, decoupled); })) return;
  // 1 - beta^t is -expm1(t log(beta)), which stays accurate in float32 when beta is near 1.
  static const FormulaOp moved(
      "adam", Accepts::Floats, "p, m, v, t, kept, lr, log_beta1, log_beta2, eps",
      "p * kept + lr / expm1(t * log_beta1) * m / (sqrt(v) * (1 / sqrt(-expm1(t * log_beta2))) + eps)");
  const double lr = setting(options, "lr");
  const double beta1 = setting(options, "beta1");
  const double beta2 = setting(options, "beta2");
  const double decay = setting(options, "weight_decay");
  const Tensor gradient = descent_gradient(update, options, decoupled ? 0 : decay);
  Tensor& mean = update.state("exp_avg");
  Tensor* squares = &update.state("exp_avg_sq");
  mean = running_mean(mean, gradient, beta1);
  *squares = running_square(*squares, gradient, beta2);
  if (setting(options, "amsgrad") != 0) {
    Tensor& largest = update.state("max_exp_avg_sq");
    largest = maximum(largest, *squares);
    squares = &largest;
  }
  update.value = moved(update.value, mean, *squares, update.step, decoupled ? 1 - lr * decay : 1.0, lr, std::log(beta1),
                       std::log(beta2), setting(options, "eps"));
}

}  // namespace

SGD::SGD(std::vector<Parameter> params, const SGDOptions& options)
    : Optimizer(std::move(params), settings_of(options)) {
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0))
    fail<ValueError>("SGD: nesterov needs momentum and no dampening");
}

void SGD::update(Update& update, const Hyperparameters& options) {
  if (updates_parts(update, [&] { SGD::update(update, options); })) return;
  static const FormulaOp accelerated("sgd", Accepts::Floats, "v, g, t, momentum, share",
                                     "where(t == 1, g, v * momentum + g * share)");
  Tensor direction = descent_gradient(update, options, setting(options, "weight_decay"));
  if (const double momentum = setting(options, "momentum"); momentum != 0) {
    const bool is_new = !update.states.contains("momentum_buffer");  // Momentum may have been turned on later.
    Tensor& velocity = update.state("momentum_buffer");
    velocity = accelerated(velocity, direction, update.step, momentum, is_new ? 1 : 1 - setting(options, "dampening"));
    direction = setting(options, "nesterov") != 0 ? plus_scaled(direction, velocity, momentum) : velocity;
  }
  update.value = plus_scaled(update.value, direction, -setting(options, "lr"));
}

Adam::Adam(std::vector<Parameter> params, const AdamOptions& options)
    : Optimizer(std::move(params), settings_of(options)) {}
void Adam::update(Update& update, const Hyperparameters& options) {
  adam(update, options, options.contains(decoupled_decay) && setting(options, decoupled_decay) != 0);
}

AdamW::AdamW(std::vector<Parameter> params, const AdamWOptions& options)
    : Optimizer(std::move(params), settings_of(options)) {}
void AdamW::update(Update& update, const Hyperparameters& options) { adam(update, options, true); }

RMSprop::RMSprop(std::vector<Parameter> params, const RMSpropOptions& options)
    : Optimizer(std::move(params), settings_of(options)) {}

void RMSprop::update(Update& update, const Hyperparameters& options) {
  if (updates_parts(update, [&] { RMSprop::update(update, options); })) return;
  static const FormulaOp plain("rmsprop", Accepts::Floats, "g, v, eps", "g / (sqrt(v) + eps)");
  // Rounding can take a steady gradient's variance below zero, and its root would be NaN. So would inf - inf.
  static const FormulaOp centered("rmsprop", Accepts::Floats, "g, v, m, eps",
                                  "g / (sqrt(where(v == inf, v, maximum(v - m * m, 0))) + eps)");
  const double alpha = setting(options, "alpha");
  const double eps = setting(options, "eps");
  const Tensor gradient = descent_gradient(update, options, setting(options, "weight_decay"));
  Tensor& squares = update.state("square_avg");
  squares = running_square(squares, gradient, alpha);
  Tensor direction;
  if (setting(options, "centered") != 0) {
    Tensor& mean = update.state("grad_avg");
    mean = running_mean(mean, gradient, alpha);
    direction = centered(gradient, squares, mean, eps);
  } else {
    direction = plain(gradient, squares, eps);
  }
  if (const double momentum = setting(options, "momentum"); momentum != 0) {
    Tensor& velocity = update.state("momentum_buffer");
    direction = velocity = plus_scaled(direction, velocity, momentum);
  }
  update.value = plus_scaled(update.value, direction, -setting(options, "lr"));
}

}  // namespace frit::optim

namespace frit::detail {

std::unique_ptr<optim::Optimizer> built_in_optimizer(std::string_view name, std::vector<Parameter> params,
                                                     const optim::Hyperparameters& settings) {
  using namespace optim;
  static const std::map<std::string_view, decltype(&with_settings<SGD, SGDOptions>)> makers{
      {"SGD", with_settings<SGD, SGDOptions>},
      {"Adam", with_settings<Adam, AdamOptions>},
      {"AdamW", with_settings<AdamW, AdamWOptions>},
      {"RMSprop", with_settings<RMSprop, RMSpropOptions>}};
  return makers.at(name)(std::move(params), settings);
}

}  // namespace frit::detail
