// Clipping and scaling: what is done to all gradients at once before a step.
#include <algorithm>
#include <cmath>

#include "autograd/placement.hpp"
#include "core/dtype.hpp"
#include "frit/autograd.hpp"
#include "frit/ops.hpp"
#include "frit/optim.hpp"
#include "ops/record.hpp"

namespace frit::optim {
namespace {

using kernel::Prim;
using namespace ops;

// Reduces a whole tensor in a kernel that does not go on to combine it with others, so that the reductions of many
// stay independent and become one launch.
template <Prim prim>
Values lower_apart(const Operation&, Builder& builder, const Call& call) {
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

// The sum or the maximum of `term(gradient)` over all elements of all gradients, with those that other ranks hold;
// undefined if there are none.
template <class Term>
Tensor over_gradients(const std::vector<Parameter>& params, const Operation& op, Term term) {
  struct Kind {
    std::vector<std::shared_ptr<const autograd::Ranks>> split_over;
    Tensors parts;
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
    const Tensor terms = term(gradient.to(widened(gradient.dtype())));
    kind.parts.push_back(Record(op, {}, terms.dtype()).input(terms).submit());
  }
  Tensors totals;
  for (const Kind& kind : kinds) {
    Tensor& total = totals.emplace_back(combined(kind.parts, op));
    for (const auto& ranks : kind.split_over) total = &op == &sum_op ? ranks->sum(total) : ranks->max(total);
  }
  return combined(totals, op);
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
  const bool is_maximum = std::isinf(norm_type);
  const bool is_plain = is_maximum || norm_type == 1;
  Tensor norm = over_gradients(params, is_maximum ? max_op : sum_op, [&](const Tensor& gradient) {
    return is_plain ? abs(gradient) : pow(abs(gradient), norm_type);
  });
  if (!norm.defined()) return zeros({});
  if (!is_plain) norm = norm_type == 2 ? sqrt(norm) : pow(norm, 1 / norm_type);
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
  const Tensor found =
      over_gradients(params, max_op, [](const Tensor& gradient) { return logical_not(isfinite(gradient)); });
  overflowed_.emplace_back(&optimizer,
                           found.defined() ? found : zeros({}, {.dtype = bool_, .device = scale_.device()}));
}

void GradScaler::step(Optimizer& optimizer) {
  if (!overflowed(optimizer).defined()) unscale(optimizer);
  optimizer.step_unless(overflowed(optimizer));
}

void GradScaler::update() {
  const auto flags = std::exchange(overflowed_, {});
  if (!options_.enabled) return;
  if (flags.empty()) fail<ValueError>("GradScaler: update needs a step before it");
  Tensor any_overflow = zeros({}, {.dtype = bool_, .device = scale_.device()});
  for (const auto& [optimizer, flag] : flags) any_overflow = any_overflow | flag.to(scale_.device());
  const Tensor count = where(any_overflow, 0, good_steps_.to(scale_.device()) + 1);
  const Tensor grows = count >= options_.growth_interval;
  const Tensor grown = scale_ * options_.growth_factor;
  scale_ = where(any_overflow, scale_ * options_.backoff_factor, where(grows & isfinite(grown), grown, scale_));
  good_steps_ = where(grows, 0, count);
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
