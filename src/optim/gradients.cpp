// Clipping and scaling: what is done to all gradients at once before a step.
#include <algorithm>
#include <cmath>

#include "autograd/placement.hpp"
#include "core/dtype.hpp"
#include "frit/autograd.hpp"
#include "frit/ops.hpp"
#include "frit/optim.hpp"
#include "ops/recording/faults.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/record.hpp"

namespace frit::optim {
namespace {

using kernel::Prim;
using namespace ops;

// Reduces whole tensors in a kernel that does not go on to combine them with others, so that the reductions of many
// gradients stay independent and become one launch.
template <Prim prim>
Values lower_apart(Builder& builder, const Call& call) {
  const Value result = builder.reduce(prim, axis_bit(call.inputs[0].shape.size()) - 1, call.inputs[0]);
  builder.close_kernel(result);
  return {result};
}

constexpr Operation sum_op{{"gradient sum"}, lower_apart<Prim::Add>};
constexpr Operation max_op{{"gradient maximum"}, lower_apart<Prim::Maximum>};

Tensor combined(const Tensors& parts, const Operation& op) {
  Tensor total;
  for (const Tensor& part : parts)
    total = total.defined() ? (&op == &sum_op ? add : maximum)(total, part.to(total.device())) : part;
  return total;
}

// For each of the tensors that `terms` makes of a gradient, its sum or maximum over all elements of all gradients, with
// those that other ranks hold. It is empty if there are no gradients.
template <class Terms>
Tensors over_gradients(const std::vector<Parameter>& params, const Operation& op, Terms terms) {
  struct Kind {
    std::vector<std::shared_ptr<const autograd::Ranks>> split_over;
    std::vector<Tensors> parts;  // By term.
  };
  std::vector<Kind> kinds;
  for (const Parameter& parameter : params) {
    const auto placement = autograd::placement_of(parameter);
    Kind own{placement ? placement->split_over : Kind().split_over};
    Tensor gradient = parameter.grad();
    if (!gradient.defined() || gradient.numel() == 0 || (placement && !placement->counts)) {
      if (own.split_over.empty()) continue;
      gradient = zeros({}, {parameter.dtype(), parameter.device()});  // Another rank may have one.
    }
    const auto found = std::ranges::find(kinds, own.split_over, &Kind::split_over);
    Kind& kind = found != kinds.end() ? *found : kinds.emplace_back(std::move(own));
    const Tensors made = terms(gradient.to(widened(gradient.dtype())));
    kind.parts.resize(made.size());
    for (std::size_t i = 0; i < made.size(); ++i)
      kind.parts[i].push_back(Record(op, {}, made[i].dtype()).input(made[i]).submit());
  }
  std::vector<Tensors> by_term(kinds.empty() ? 0 : kinds[0].parts.size());
  for (const Kind& kind : kinds) {
    Tensors totals;
    for (const Tensors& parts : kind.parts) totals.push_back(combined(parts, op));
    for (const auto& ranks : kind.split_over)
      totals = unstack(&op == &sum_op ? ranks->sum(stack(totals)) : ranks->max(stack(totals)));
    for (std::size_t i = 0; i < totals.size(); ++i) by_term[i].push_back(totals[i]);
  }
  Tensors results;
  for (const Tensors& totals : by_term) results.push_back(combined(totals, op));
  return results;
}

// The squares of float32 gradients can overflow where their norm does not. So the same pass also sums those of the
// large elements, scaled down.
Tensor euclidean_norm(const std::vector<Parameter>& params) {
  static const FormulaOp squared("clip_grad_norm", kernel::Accepts::Floats, "x", "x * x");
  static const FormulaOp scaled_square("clip_grad_norm", kernel::Accepts::Floats, "x, scale",
                                       "t = where(abs(x) > 1e9, x * scale, 0); t * t");
  static constexpr double scale = 0x1p-75;
  const Tensors sums = over_gradients(params, sum_op, [](const Tensor& gradient) {
    const Tensor real = is_complex(gradient.dtype()) ? abs(gradient) : gradient;
    return Tensors{squared(real), scaled_square(real, scale)};
  });
  return sums.empty() ? Tensor() : where(isinf(sums[0]), sqrt(sums[1]) * (1 / scale), sqrt(sums[0]));
}

Tensor norm_of(const std::vector<Parameter>& params, double order) {
  if (order == 2) return euclidean_norm(params);
  const auto sizes = [](const Tensor& gradient) { return Tensors{abs(gradient)}; };
  const Tensors plain = over_gradients(params, order == 1 ? sum_op : max_op, sizes);
  if (plain.empty() || order == 1 || std::isinf(order)) return plain.empty() ? Tensor() : plain[0];
  const Tensor unit = where((plain[0] > 0) & isfinite(plain[0]), plain[0], 1);
  const Tensors sums = over_gradients(params, sum_op, [&](const Tensor& gradient) {
    return Tensors{pow(abs(gradient) / unit.to(gradient.device()), order)};
  });
  return pow(sums[0], 1 / order) * unit;
}

void multiply_gradients(const std::vector<Parameter>& params, const Tensor& factor) {
  for (const Parameter& parameter : params) {
    const Tensor gradient = parameter.grad();
    if (!gradient.defined()) continue;
    parameter.set_grad((gradient * factor.to(widened(gradient.dtype())).to(gradient.device())).to(gradient.dtype()));
  }
}

}  // namespace

Tensor clip_grad_norm(const std::vector<Parameter>& params, double max_norm, double norm_type) {
  if (!(max_norm >= 0)) fail<ValueError>("clip_grad_norm: max_norm ", max_norm, " is not 0 or more");
  if (!(norm_type > 0)) fail<ValueError>("clip_grad_norm: norm_type ", norm_type, " is not above 0");
  Tensor norm = norm_of(params, norm_type);
  if (!norm.defined()) return zeros({});
  multiply_gradients(params, minimum(max_norm / (norm + 1e-6), 1));
  return norm;
}

GradScaler::GradScaler(const GradScalerOptions& options)
    : options_(options),
      scale_(full({}, options.enabled ? options.init_scale : 1.0, {.device = Device()})),
      good_steps_(zeros({}, {.dtype = int64, .device = Device()})) {
  const bool valid = options.init_scale > 0 && options.growth_factor > 1 && options.backoff_factor > 0 &&
                     options.backoff_factor < 1 && options.growth_interval > 0;
  if (!valid)
    fail<ValueError>(
        "GradScaler: needs init_scale and growth_interval above 0, growth_factor above 1, and backoff_factor between 0 "
        "and 1");
}

Tensor GradScaler::scale(const Tensor& loss) {
  if (!options_.enabled) return loss;
  require_floating("GradScaler", loss);
  if (std::exchange(has_failed_, false)) overflowed_.clear();
  scale_ = scale_.to(loss.device());
  return loss * scale_;
}

Tensor GradScaler::overflowed(const Optimizer& optimizer) const {
  const auto found = std::ranges::find(overflowed_, &optimizer, &std::pair<const Optimizer*, Tensor>::first);
  return found == overflowed_.end() ? Tensor() : found->second;
}

void GradScaler::unscale(Optimizer& optimizer) {
  if (!options_.enabled) return;
  if (overflowed(optimizer).defined())
    fail<ValueError>("GradScaler: the gradients have been unscaled already; call update after each step");
  std::vector<Parameter> params;
  for (const ParamGroup& group : optimizer.param_groups())
    params.insert(params.end(), group.params.begin(), group.params.end());
  multiply_gradients(params, 1 / scale_);
  const Tensors found =
      over_gradients(params, max_op, [](const Tensor& gradient) { return Tensors{logical_not(isfinite(gradient))}; });
  overflowed_.emplace_back(&optimizer,
                           !found.empty() ? found[0] : zeros({}, {.dtype = bool_, .device = scale_.device()}));
}

void GradScaler::step(Optimizer& optimizer) {
  if (!overflowed(optimizer).defined()) unscale(optimizer);
  has_failed_ = true;
  optimizer.step_unless(overflowed(optimizer));
  has_failed_ = false;
}

void GradScaler::update() {
  if (std::exchange(has_failed_, false)) return overflowed_.clear();
  const auto flags = std::exchange(overflowed_, {});
  if (!options_.enabled) return;
  if (flags.empty()) fail<ValueError>("GradScaler: update needs a step before it");
  Tensor any_overflow = zeros({}, {.dtype = bool_, .device = scale_.device()});
  for (const auto& [optimizer, flag] : flags) any_overflow = any_overflow | flag.to(scale_.device());
  const Tensor count = where(any_overflow, 0, good_steps_.to(scale_.device()) + 1);
  const Tensor grows = count >= options_.growth_interval;
  const Tensor grown = scale_ * options_.growth_factor;
  const Tensor next =
      where(any_overflow, scale_ * options_.backoff_factor, where(grows & isfinite(grown), grown, scale_));
  scale_ = unless_failed(scale_, next, any_overflow);
  good_steps_ = unless_failed(good_steps_.to(scale_.device()), where(grows, 0, count), any_overflow);
}

double GradScaler::get_scale() const { return scale_.item<double>(); }

StateDict GradScaler::state_dict() const { return {{"scale", scale_}, {"_growth_tracker", good_steps_}}; }

void GradScaler::load_state_dict(const StateDict& state) {
  for (const char* key : {"scale", "_growth_tracker"}) {
    if (!state.contains(key) || state.at(key).numel() != 1)
      fail<ValueError>("GradScaler: the state has no single number '", key, "'");
  }
  if (!options_.enabled) return;
  scale_ = reshape(state.at("scale").detach(), {}).to(float32);
  good_steps_ = reshape(state.at("_growth_tracker").detach(), {}).to(int64);
}

}  // namespace frit::optim
