#include "ops/recording/nan_check.hpp"

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "core/settings.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/reduction.hpp"
#include "ops/recording/tracer.hpp"

namespace frit::ops {
namespace {

thread_local const Blame* blame = nullptr;

bool has_nan(const Tensor& x) {
  const Blame unchecked(Blame::Role::Nobody);
  return is_inexact(x.dtype()) && any(isnan(x.detach())).item<bool>();
}

}  // namespace

Blame::Blame(Role role, std::string_view op) : role_(role), op_(op), outer_(std::exchange(blame, this)) {}
Blame::~Blame() { blame = outer_; }

NanCheck::NanCheck(const graph::Node& call) : op_(call.op->name) {
  for (const graph::NodeRef& input : call.inputs) inputs_.push_back(wrap(input));
  for (const Scalar number : call.scalars) has_nan_scalar_ = has_nan_scalar_ || std::isnan(number.as<double>());
}

void NanCheck::raise_if_new(std::string_view op, TensorList inputs, const Tensor& result) {
  if (settings().detect_nan && !tracer::is_present()) NanCheck(op, inputs).raise_if_new(result);
}

void NanCheck::raise_if_new(const Tensor& result) const {
  if (blame != nullptr && blame->role_ == Blame::Role::Nobody) return;
  if (has_nan_scalar_ || !has_nan(result) || std::ranges::any_of(inputs_, has_nan)) return;
  std::string shapes;
  for (const Tensor& input : inputs_) append_item(shapes, text(input.dtype(), " ", input.shape()));
  fail<ValueError>(blame == nullptr ? "" : "the gradient of ", blame == nullptr ? op_ : blame->op_,
                   ": yields NaN from operands without one (", shapes, ")");
}

}  // namespace frit::ops
