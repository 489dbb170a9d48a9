// Products, norms, losses, attention and recurrences. Their gradients come from frit's own tape.
#include <frit/autocast.hpp>
#include <frit/ops/recurrence.hpp>
#include <frit/random.hpp>

#include "autocast.hpp"
#include "table.hpp"

namespace frit::aten {
namespace {

using detail::Pullback;

// One call with its derivative, which travels to the backward pass with a result that PyTorch saves.
struct Taped {
  Taped() = default;
  Taped(const Pullback::Function& function, const Tensors& inputs)
      : pullback(std::make_shared<const Pullback>(function, inputs, results)) {}

  [[nodiscard]] Result saved(const Shape& shape, DType dtype, std::function<Tensor()> compute) const {
    return {shape, dtype, results[0].device(), std::move(compute), pullback};
  }
  // The results, and then a tensor that only carries the derivative.
  [[nodiscard]] Results with_token(Device device) const {
    Results all(results.begin(), results.end());
    all.push_back({{1}, uint8, device, [device] { return zeros({1}, {uint8, device}); }, pullback});
    return all;
  }
  [[nodiscard]] Results with_token() const { return with_token(results[0].device()); }

  Tensors results;
  std::shared_ptr<const Pullback> pullback;
};

// A saved tensor that has been through the CPU has lost its derivative. PyTorch's decomposition then serves.
Tensors pulled(const Handle& saved, const Tensor& gradient, const Mask& wanted) {
  require(saved.defined() && saved.pullback() != nullptr);
  return (*saved.pullback())({gradient}, wanted);
}

Tensor product(const Tensor& a, const Tensor& b, Int rank_a, Int rank_b) {
  require(a.ndim() == rank_a && b.ndim() == rank_b && are_factors(a.dtype(), b.dtype()));
  require(rank_a < 3 || a.size(0) == b.size(0));
  return matmul(a, b);
}

// With a beta of 0, not even NaN in `x` counts.
Tensor plus_product(const Tensor& x, const Tensor& made, Scalar beta, Scalar alpha) {
  require(x.dtype() == made.dtype());
  if (kind_of(x.dtype()) < 2) std::tie(beta, alpha) = std::pair(beta.as<Int>(), alpha.as<Int>());
  const Tensor added = broadcast_to(x, made.shape());
  const Tensor scaled = is_one(alpha) ? made : made * alpha;
  if (beta.as<double>() == 0 && beta.imag() == 0) return scaled.to(x.dtype());
  return (scaled + (is_one(beta) ? added : added * beta)).to(x.dtype());
}

Tensor linear_of(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  require(x.dtype() == weight.dtype() && (!bias.defined() || bias.dtype() == x.dtype()));
  if (is_floating(x.dtype()) && weight.ndim() == 2 && (!bias.defined() || bias.shape() == Shape{weight.size(0)}))
    return linear(x, weight, bias);
  require(weight.ndim() <= 2);
  const Tensor made = matmul(x, weight.ndim() == 2 ? transpose(weight) : weight);
  return bias.defined() ? made + bias : made;
}

// PyTorch gives the ends of the groups, and can also divide the columns of `b`.
Tensor grouped_product(const Tensor& a, const Tensor& b, const Tensor& ends, const Tensor& bias,
                       std::optional<DType> dtype) {
  require(!bias.defined() && dtype.value_or(a.dtype()) == a.dtype() && a.dtype() == b.dtype());
  if (!ends.defined()) return product(a, b, 3, 3);
  require(ends.ndim() == 1);
  const Tensor sizes = ends - pad(ends, {{1, 0}})[Slice{0, -1}];
  return a.ndim() == 3 ? transpose(grouped_matmul(transpose(b), transpose(a), sizes)) : grouped_matmul(a, b, sizes);
}

void add_products(Table& table) {
  table.add("_grouped_mm", grouped_product);
  table.add("mm", [](const Tensor& a, const Tensor& b) { return product(a, b, 2, 2); });
  table.add("bmm", [](const Tensor& a, const Tensor& b) { return product(a, b, 3, 3); });
  table.add("mv", [](const Tensor& a, const Tensor& b) { return product(a, b, 2, 1); });
  table.add("dot", [](const Tensor& a, const Tensor& b) { return product(a, b, 1, 1); });
  table.add("vdot", [](const Tensor& a, const Tensor& b) { return product(conj(a), b, 1, 1); });
  table.add("_int_mm", int_matmul);
  table.add("_scaled_mm", [](const Tensor& a, const Tensor& b, const Tensor& scale_a, const Tensor& scale_b,
                             const Tensor& bias, Ignored, std::optional<DType> dtype) {
    require(a.ndim() == 2 && b.ndim() == 2 && scale_a.dtype() == float32 && scale_b.dtype() == float32);
    const auto fitted = [](const Tensor& scale, const Shape& vector) {
      require(scale.numel() == 1 || scale.shape() == vector);  // Scales for blocks are not served.
      return scale.numel() == 1 ? reshape(scale, {}) : scale;
    };
    return scaled_matmul(a, b, fitted(scale_a, {a.size(0), 1}), fitted(scale_b, {1, b.size(1)}),
                         {bias, dtype.value_or(a.dtype())});
  });
  table.add("addmm", [](const Tensor& x, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
    if (is_one(beta) && is_one(alpha) && a.ndim() == 2 && b.ndim() == 2 && x.shape() == Shape{b.size(1)})
      return linear_of(a, transpose(b), x);
    return plus_product(x, product(a, b, 2, 2), beta, alpha);
  });
  table.add("baddbmm", [](const Tensor& x, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
    return plus_product(x, product(a, b, 3, 3), beta, alpha);
  });
  table.add("addbmm", [](const Tensor& x, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
    return plus_product(x, sum(product(a, b, 3, 3), 0, {.dtype = a.dtype()}), beta, alpha);
  });
  table.add("addmv", [](const Tensor& x, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
    return plus_product(x, product(a, b, 2, 1), beta, alpha);
  });
  // As one call each way, where PyTorch would make a dozen. Autograd sums a bias's gradient down to its shape.
  table.add("linear", [](const Handle& x, const Handle& weight, const Handle& bias) {
    return linear_of(narrowed(x), narrowed(weight), narrowed(bias));
  });
  table.add("linear_backward", [](const Handle& x, const Tensor& gradient, const Handle& weight, const Mask& wanted) {
    const bool is_vector = weight.shape.size() == 1;
    const auto as_rows = [](const Tensor& all) { return all.ndim() == 1 ? expand_dims(all, 0) : flatten(all, 0, -2); };
    const auto factor = [&](const Handle& operand) { return conj(as_rows(operand_in(operand, gradient.dtype()))); };
    const Tensor rows = as_rows(is_vector ? expand_dims(gradient, -1) : gradient);
    Tensors found(3);
    if (wanted[0]) found[0] = gradient_for(x, reshape(matmul(rows, factor(weight)), x.shape));
    if (wanted[1]) found[1] = gradient_for(weight, reshape(matmul(transpose(rows), factor(x)), weight.shape));
    if (wanted[2]) found[2] = gradient_for(weight, sum(rows, 0));
    return found;
  });
  table.add("embedding", [](const Tensor& weight, const Tensor& indices, Ignored, Ignored, bool is_sparse) {
    require(!is_sparse && (indices.dtype() == int64 || indices.dtype() == int32));
    return embedding(indices, weight);
  });
  table.add("embedding_dense_backward",
            [](Tensor gradient, const Tensor& indices, Int rows, Int padding, bool divides_by_count) {
              const Tensor blank = zeros({rows, gradient.size(-1)}, {gradient.dtype(), gradient.device()});
              if (padding >= 0) gradient = where(expand_dims(indices == padding, -1), 0, gradient);
              const auto look_up = [&](const Tensor& weight) { return embedding(indices, weight); };
              Tensor total = gradient_of(look_up, blank, gradient);
              if (!divides_by_count) return total;
              const Tensor column = zeros({rows, 1}, {float32, gradient.device()});
              return (total / maximum(gradient_of(look_up, column, ones({}, {float32, gradient.device()})), 1))
                  .to(gradient.dtype());
            });
}

// A norm's means and reciprocal deviations, over the last axis of `rows(x)`, in the shape that ATen gives them.
Results with_statistics(const Taped& norm, const Tensor& x, const Shape& shape, double eps,
                        const std::function<Tensor(const Tensor&)>& rows) {
  const DType wide = accumulated(x.dtype());
  return {norm.results[0], norm.saved(shape, wide, [=] { return reshape(mean(rows(x.to(wide)), -1), shape); }),
          norm.saved(shape, wide, [=] { return reshape(rsqrt(var(rows(x.to(wide)), -1) + eps), shape); })};
}

Shape with_last_reduced(Shape shape, std::size_t count) {
  std::fill(shape.end() - static_cast<Int>(count), shape.end(), 1);
  return shape;
}

Results batch_norm_of(const Tensor& x, const Tensor& weight, const Tensor& bias, const Handle& running_mean,
                      const Handle& running_variance, bool is_training, double momentum, double eps) {
  const auto variable = [](const Handle& given) {
    return given.defined() ? Parameter(given.read(), false) : Parameter();
  };
  const RunningStatistics running{variable(running_mean), variable(running_variance)};
  const Taped norm(
      [&](const Tensors& in) {
        return Tensors{batch_norm(in[0], running, in[1], in[2], {is_training, momentum, eps})};
      },
      {x, weight, bias});
  if (!is_training) {
    const Tensor none = zeros({0}, {accumulated(x.dtype()), x.device()});
    return {norm.results[0], none, none};
  }
  if (running_mean.defined()) {
    running_mean.write(running.mean.value());
    running_variance.write(running.var.value());
  }
  return with_statistics(norm, x, {x.size(1)}, eps, [](const Tensor& in) { return flatten(transpose(in, 0, 1), 1); });
}

Tensors batch_norm_gradients(const Tensor& gradient, const Handle& x, const Tensor& weight, const Handle& running_mean,
                             const Handle& running_variance, const Handle& saved, Ignored, bool is_training, double eps,
                             const Mask& wanted) {
  if (is_training) return pulled(saved, gradient, wanted);
  require(running_mean.defined() && running_variance.defined());
  const RunningStatistics running{Parameter(running_mean.read(), false), Parameter(running_variance.read(), false)};
  const Tensor scale = weight.defined() ? weight : ones_like(running.mean);
  const Taped norm([&](const Tensors& in) { return Tensors{batch_norm(in[0], running, in[1], in[2], {.eps = eps})}; },
                   {x.read(), scale, zeros_like(scale)});
  return (*norm.pullback)({gradient}, wanted);
}

template <Tensor (*function)(const Tensor&, Int)>
Tensor normalized_exponentials(const Tensor& x, Int dim, bool widens) {
  return function(widens ? x.to(float32) : x, dim);
}

Tensor sum_along(const Tensor& x, Int dim) { return sum(x, axes_of(x, {dim}), {true}); }

void add_norms(Table& table) {
  table.add("_softmax", normalized_exponentials<softmax>);
  table.add("_log_softmax", normalized_exponentials<log_softmax>);
  table.add("_softmax_backward_data", [](const Tensor& gradient, const Tensor& y, Int dim, DType dtype) {
    require(gradient.shape() == y.shape() && is_floating(y.dtype()) && is_floating(dtype));
    return detail::through_softmax(gradient, y, dim, dtype);
  });
  table.add("_log_softmax_backward_data", [](const Tensor& gradient, const Tensor& y, Int dim, DType dtype) {
    static const detail::Pointwise centred("log_softmax gradient", "g, y, total", "g - exp(y) * total");
    return centred(gradient, y, sum_along(gradient.to(accumulated(y.dtype())), dim)).to(dtype);
  });
  table.add("native_layer_norm",
            [](const Tensor& x, const Shape& shape, const Tensor& weight, const Tensor& bias, double eps) {
              const Taped norm([&](const Tensors& in) { return Tensors{layer_norm(in[0], shape, in[1], in[2], eps)}; },
                               {x, weight, bias});
              return with_statistics(norm, x, with_last_reduced(x.shape(), shape.size()), eps,
                                     [count = std::ssize(shape)](const Tensor& in) { return flatten(in, -count); });
            });
  table.add("native_layer_norm_backward",
            [](const Tensor& gradient, Ignored, Ignored, const Handle& saved, Ignored, Ignored, Ignored,
               const Mask& wanted) { return pulled(saved, gradient, wanted); });
  table.add(
      "_fused_rms_norm", [](const Tensor& x, const Shape& shape, const Tensor& weight, std::optional<double> eps) {
        const Taped norm([&](const Tensors& in) { return Tensors{rms_norm(in[0], shape, in[1], eps)}; }, {x, weight});
        const DType wide = accumulated(x.dtype());
        const Shape reduced = with_last_reduced(x.shape(), shape.size());
        return Results{norm.results[0], norm.saved(reduced, wide, [=] {
                         const Tensor squares = mean(square(flatten(x.to(wide), -std::ssize(shape))), -1);
                         return reshape(rsqrt(squares + eps.value_or(finfo(wide).eps)), reduced);
                       })};
      });
  table.add("_fused_rms_norm_backward", [](const Tensor& gradient, Ignored, Ignored, const Handle& saved, Ignored,
                                           const Mask& wanted) { return pulled(saved, gradient, wanted); });
  table.add("native_dropout", [](const Tensor& x, double p, std::optional<bool> is_training) {
    const Taped drop([&](const Tensors& in) { return Tensors{dropout(in[0], p, is_training.value_or(true))}; }, {x});
    const auto mask = [pullback = drop.pullback, shape = x.shape(), options = TensorOptions{x.dtype(), x.device()}] {
      return (*pullback)({ones(shape, options)}, {true})[0] != 0;
    };
    return Results{drop.results[0], drop.saved(x.shape(), bool_, mask)};
  });
  table.add("native_dropout_backward", [](const Tensor& gradient, const Handle& mask, double scale) {
    return mask.pullback() ? pulled(mask, gradient, {true})[0] : gradient * mask.read() * scale;
  });

  table.strides = Strides::LikeImages;
  table.add("native_group_norm", [](const Tensor& x, const Tensor& weight, const Tensor& bias, Int batch, Int channels,
                                    Int pixels, Int groups, double eps) {
    const Taped norm([&](const Tensors& in) { return Tensors{group_norm(in[0], groups, in[1], in[2], eps)}; },
                     {x, weight, bias});
    return with_statistics(norm, x, {batch, groups}, eps,
                           [=](const Tensor& in) { return reshape(in, {batch, groups, channels / groups * pixels}); });
  });
  table.add("native_group_norm_backward",
            [](const Tensor& gradient, Ignored, const Handle& saved, Ignored, Ignored, Ignored, Ignored, Ignored,
               Ignored, const Mask& wanted) { return pulled(saved, gradient, wanted); });
  table.add("native_batch_norm _native_batch_norm_legit", batch_norm_of);
  table.add("native_batch_norm_backward", batch_norm_gradients);
  table.strides = Strides::Contiguous;
}

Reduction reduction_numbered(Int number) {
  require(number >= 0 && number <= 2);
  return static_cast<Reduction>(number);
}

Tensors likelihood_loss(const Tensor& x, const Tensor& target, const Tensor& weight, Int reduction, Int ignored) {
  const Tensor counts = target != ignored;
  const Tensor shares = weight.defined() ? where(counts, take(weight, where(counts, target, 0)), 0) : counts;
  return {nll_loss(x, target, {weight, ignored, reduction_numbered(reduction)}), sum(shares).to(x.dtype())};
}

void add_losses(Table& table) {
  table.add("nll_loss_forward nll_loss2d_forward", likelihood_loss);
  table.add("nll_loss_backward nll_loss2d_backward", [](const Tensor& gradient, const Tensor& x, const Tensor& target,
                                                        const Tensor& weight, Int reduction, Int ignored) {
    const NLLOptions options{weight, ignored, reduction_numbered(reduction)};
    return gradient_of([&](const Tensor& in) { return nll_loss(in, target, options); }, x, gradient);
  });
  table.add("mse_loss", [](const Tensor& x, const Tensor& target, Int reduction) {
    return mse_loss(x, target, {reduction_numbered(reduction)});
  });
  table.add("mse_loss_backward", [](const Tensor& gradient, const Tensor& x, const Tensor& target, Int reduction) {
    static const detail::Pointwise slope("mse_loss gradient", "g, x, target, scale", "(x - target) * scale * g");
    return slope(gradient, x, target, reduction == 1 ? 2 / static_cast<double>(x.numel()) : 2);
  });
  table.add("binary_cross_entropy", [](const Tensor& x, const Tensor& target, const Tensor& weight, Int reduction) {
    return binary_cross_entropy(x, target, {weight, reduction_numbered(reduction)});
  });
  table.add("binary_cross_entropy_with_logits",
            [](const Tensor& x, const Tensor& target, const Tensor& weight, const Tensor& positives, Int reduction) {
              return binary_cross_entropy_with_logits(x, target, {weight, reduction_numbered(reduction), positives});
            });
}

// ATen has no gradient for these, so they are operations of frit's own. Each takes its tensors as one list.
void add_taped(Table& table) {
  table.add(
      "frit::cross_entropy", [](const Tensors& inputs, Int reduction, Int ignored, double smoothing, DType dtype) {
        const auto loss = [&](const Tensors& in) {
          return Tensors{
              cross_entropy(in[0].to(dtype), in[1], {inputs[2], ignored, reduction_numbered(reduction), smoothing})};
        };
        return Taped(loss, inputs).with_token();
      });
  table.add("frit::recurrence", [](const Tensors& inputs, bool is_reversed, bool has_gates, bool is_rectified) {
    using Activation = detail::RecurrenceVariant::Activation;
    const auto layer = [&](const Tensors& in) {
      const auto [output, h, c] =
          detail::recur({in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7]}, is_reversed,
                        {.has_gates = has_gates, .candidate = is_rectified ? Activation::Relu : Activation::Tanh});
      return c.defined() ? Tensors{output, h, c} : Tensors{output, h};
    };
    return Taped(layer, inputs).with_token();
  });
  table.add("frit::linear_in_float8", [](const Tensors& inputs, bool by_rows, DType dtype) {
    const auto layer = [&](const Tensors& in) {
      const Autocast precision(dtype == float16 ? float16 : bfloat16, by_rows ? Float8::PerRow : Float8::PerTensor);
      return Tensors{linear(in[0], in[1], in[2]).to(dtype)};
    };
    return Taped(layer, inputs).with_token();
  });
  // With `is_taped`, the gradients can be differentiated in turn.
  table.add("frit::gradients", [](const Handle& token, const Tensors& gradients, const Mask& wanted, bool is_taped) {
    require(token.pullback() != nullptr);
    Taped next;
    if (is_taped) {
      next.pullback =
          std::make_shared<const Pullback>(token.pullback()->differentiated(gradients, wanted, next.results));
    } else {
      next.results = (*token.pullback())(gradients, wanted);
    }
    return next.with_token(token.device());
  });
  table.strides = Strides::LikeInputs;
  table.add("frit::attention", [](const Tensors& inputs, double p, bool is_causal, std::optional<double> scale,
                                  bool shares_heads, bool learns_mask) {
    const auto attend = [&](const Tensors& in) {
      const Tensor mask = learns_mask || !in[3].defined() ? in[3] : in[3].detach();
      return Tensors{scaled_dot_product_attention(in[0], in[1], in[2], {mask, p, is_causal, scale, shares_heads})};
    };
    return Taped(attend, inputs).with_token();
  });
}

}  // namespace

void add_layers(Table& table) {
  add_products(table);
  add_norms(table);
  add_losses(table);
  add_taped(table);
}

}  // namespace frit::aten
