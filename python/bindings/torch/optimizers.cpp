// PyTorch's fused optimizers, and what its gradient scaler needs. They write their arguments.
#include <cmath>

#include "table.hpp"

namespace frit::aten {
namespace {

using detail::Pointwise;
using Handles = std::vector<Handle>;

// How the gradient scaler changes a step.
struct Scaling {
  [[nodiscard]] Tensor gradient(const Handle& stored, bool maximizes) const {
    Tensor value = stored.read().to(accumulated(stored.dtype));
    if (scale.defined()) write(stored, value = value / reshape(scale, {}));
    return maximizes ? -value : value;
  }
  void write(const Handle& target, const Tensor& value) const {
    target.write(overflow.defined() ? where(reshape(overflow, {}) == 1, target.read(), value) : value);
  }

  Tensor scale, overflow;
};

Tensor plus_scaled(const Tensor& a, const Tensor& b, const Operand& scale) {
  static const Pointwise sum("step", "a, b, scale", "a + b * scale");
  return sum(a, b, scale);
}

template <bool is_decoupled>
Results adam(const Handles& parameters, const Handles& gradients, const Handles& means, const Handles& squares,
             const Handles& largest, const Tensors& steps, const Value& rate, double beta1, double beta2, double decay,
             double eps, bool keeps_largest, bool maximizes, const Tensor& scale, const Tensor& overflow) {
  static const Pointwise first("moment", "m, g, rate", "m + (g - m) * rate");
  static const Pointwise second("moment", "v, g, kept, rate", "v * kept + g * (g * rate)");
  static const Pointwise moved(
      "adam", "p, m, v, t, decay, lr, log_beta1, log_beta2, eps",
      "p * (1 - lr * decay) + lr / expm1(t * log_beta1) * m / (sqrt(v) * (1 / sqrt(-expm1(t * log_beta2))) + eps)");
  const Scaling scaling{scale, overflow};
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Tensor value = parameters[i].read();
    Tensor gradient = scaling.gradient(gradients.at(i), maximizes);
    if (!is_decoupled && decay != 0) gradient = plus_scaled(gradient, value, decay);
    const Tensor mean = first(means.at(i).read(), gradient, 1 - beta1);
    Tensor square = second(squares.at(i).read(), gradient, beta2, 1 - beta2);
    scaling.write(means[i], mean);
    scaling.write(squares[i], square);
    if (keeps_largest) scaling.write(largest.at(i), square = maximum(largest.at(i).read(), square));
    scaling.write(parameters[i], moved(value, mean, square, steps.at(i), is_decoupled ? decay : 0, rate,
                                       std::log(beta1), std::log(beta2), eps));
  }
  return {};
}

Results sgd(const Handles& parameters, const Handles& gradients, const Handles& velocities, double decay,
            double momentum, const Value& rate, double dampening, bool is_nesterov, bool maximizes, bool is_first,
            const Tensor& scale, const Tensor& overflow) {
  const Scaling scaling{scale, overflow};
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Tensor value = parameters[i].read();
    Tensor direction = scaling.gradient(gradients.at(i), maximizes);
    if (decay != 0) direction = plus_scaled(direction, value, decay);
    if (momentum != 0) {
      const Tensor velocity =
          is_first ? direction : plus_scaled(direction * (1 - dampening), velocities.at(i).read(), momentum);
      scaling.write(velocities.at(i), velocity);
      direction = is_nesterov ? plus_scaled(direction, velocity, momentum) : velocity;
    }
    scaling.write(parameters[i], value - direction * rate);
  }
  return {};
}

Results adagrad(const Handles& parameters, const Handles& gradients, const Handles& squares, const Tensors& steps,
                const Value& rate, double rate_decay, double decay, double eps, bool maximizes, const Tensor& scale,
                const Tensor& overflow) {
  static const Pointwise moved("adagrad", "p, g, v, t, lr, lr_decay, eps",
                               "p - lr / (1 + (t - 1) * lr_decay) * g / (sqrt(v) + eps)");
  const Scaling scaling{scale, overflow};
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Tensor value = parameters[i].read();
    Tensor gradient = scaling.gradient(gradients.at(i), maximizes);
    if (decay != 0) gradient = plus_scaled(gradient, value, decay);
    const Tensor square = plus_scaled(squares.at(i).read(), gradient, gradient);
    scaling.write(squares[i], square);
    scaling.write(parameters[i], moved(value, gradient, square, steps.at(i), rate, rate_decay, eps));
  }
  return {};
}

}  // namespace

void add_optimizers(Table& table) {
  table.add("_fused_adam_ _fused_adam_.tensor_lr", adam<false>);
  table.add("_fused_adamw_ _fused_adamw_.tensor_lr", adam<true>);
  table.add("_fused_adagrad_ _fused_adagrad_.tensor_lr", adagrad);
  table.add("_fused_sgd_ _fused_sgd_.tensor_lr", sgd);
  table.add("_amp_foreach_non_finite_check_and_unscale_",
            [](const Handles& gradients, const Handle& overflow, const Tensor& factor) {
              Tensors are_finite;
              for (const Handle& stored : gradients) {
                const Tensor gradient = stored.read();
                are_finite.push_back(all(isfinite(gradient)));
                stored.write(gradient * reshape(factor, {}));
              }
              if (!gradients.empty()) overflow.write(where(all(stack(are_finite)), overflow.read(), 1));
              return Results();
            });
  table.add("_amp_update_scale_", [](const Tensor& scale, const Handle& tracker, const Tensor& overflow, double growth,
                                     double backoff, Int interval) {
    const Tensor has_overflowed = reshape(overflow, {}) != 0;
    const Tensor successes = tracker.read() + 1;
    const Tensor is_due = reshape(successes, {}) == interval;
    tracker.write(where(has_overflowed | is_due, 0, successes));
    const Tensor grown = scale * growth;
    return where(has_overflowed, scale * backoff, where(is_due & isfinite(grown), grown, scale));
  });
}

}  // namespace frit::aten
