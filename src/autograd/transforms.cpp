#include "frit/transforms.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/recording/axes.hpp"

namespace frit {
namespace {

using autograd::TapeNode;

// A function's value, on a tape that starts from inputs of its own.
class Traced {
 public:
  Traced(std::string_view op, const TensorFunction& function, const Tensors& inputs, const Tensors& directions = {})
      : op_(op), given_(inputs) {
    const bool outer_mode = is_grad_enabled();
    Tensors arguments;
    for (const Tensor& input : inputs) {
      Tensor& argument = arguments.emplace_back(autograd::alias(input));
      if (is_inexact(ops::node_of(input, op)->dtype)) inputs_.push_back(argument.set_requires_grad());
    }
    mode_.emplace(true);
    value_ = function(arguments);
    ops::node_of(value_, op);
    differentiable_ = outer_mode && (std::ranges::any_of(directions, &Tensor::requires_grad) || reaches_outside());
  }

  [[nodiscard]] Tensor value() const { return differentiable_ ? value_ : value_.detach(); }
  [[nodiscard]] const Tensors& inputs() const { return inputs_; }

  // Unused inputs get zeros. Only a last pass need not be differentiable.
  [[nodiscard]] Tensors gradients(const Tensors& outputs, const Tensors& seeds, const Tensors& by, bool last) const {
    Tensors found =
        grad(outputs, by,
             {.seeds = seeds, .retain_graph = true, .create_graph = differentiable_ || !last, .allow_unused = true});
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (!found[i].defined()) found[i] = zeros_like(by[i]);
    }
    return found;
  }

  [[nodiscard]] Tensors pull_back(const Tensor& cotangent, bool last) const {
    return gradients({value_}, {cotangent}, inputs_, last);
  }

  // The items of `all` for the inputs that can have a gradient.
  [[nodiscard]] Tensors for_inexact(const Tensors& all) const {
    if (all.size() != given_.size())
      fail<ValueError>(op_, ": there are ", all.size(), " directions for ", given_.size(), " inputs");
    Tensors chosen;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (!is_inexact(given_[i].dtype())) continue;
      if (ops::node_of(all[i], op_)->shape != given_[i].shape())
        fail<ShapeError>(op_, ": a direction of shape ", all[i].shape(), " does not fit an input of shape ",
                         given_[i].shape());
      chosen.push_back(all[i]);
    }
    return chosen;
  }

  // The other way round, with undefined tensors for integers.
  [[nodiscard]] Tensors for_all(const Tensors& chosen) const {
    Tensors all;
    auto next = chosen.begin();
    for (const Tensor& input : given_) all.push_back(is_inexact(input.dtype()) ? *next++ : Tensor());
    return all;
  }

 private:
  [[nodiscard]] bool reaches_outside() const {
    std::unordered_set<const TapeNode*> seen{nullptr};
    for (const Tensor& input : inputs_) {
      if (input.is_leaf()) seen.insert(autograd::tape_of(input).get());
    }
    for (std::vector<const TapeNode*> unread{autograd::tape_of(value_).get()}; !unread.empty();) {
      const TapeNode* node = unread.back();
      unread.pop_back();
      if (!seen.insert(node).second) continue;
      if (!node->rule) return true;
      for (const autograd::TapeRef& input : node->inputs) unread.push_back(input.get());
    }
    return false;
  }

  std::string_view op_;
  Tensors given_;
  Tensors inputs_;
  Tensor value_;
  std::optional<GradMode> mode_;
  bool differentiable_ = false;
};

// The backward pass is linear in its seed, so the gradient of that pass by the seed is the forward derivative. The pass
// itself is only recorded: nothing reads it, so it never runs.
class PushForward {
 public:
  explicit PushForward(const Traced& traced)
      : traced_(traced),
        seed_(zeros_like(traced.value(), {.requires_grad = true})),
        pulled_(traced.pull_back(seed_, false)) {}

  [[nodiscard]] Tensor along(const Tensors& tangents) const {
    return traced_.gradients(pulled_, tangents, {seed_}, true)[0];
  }
  [[nodiscard]] Tensor along(std::size_t input, const Tensor& tangent) const {
    return traced_.gradients({pulled_[input]}, {tangent}, {seed_}, true)[0];
  }

 private:
  const Traced& traced_;
  Tensor seed_;
  Tensors pulled_;
};

Tensor unit_like(const Tensor& x, std::int64_t position) {
  return reshape(arange(x.numel(), ops::beside(x)) == position, x.shape()).to(x.dtype());
}

}  // namespace

ValueAndGradients vjp(const TensorFunction& function, const Tensors& inputs, const Tensor& cotangent) {
  const Traced traced("vjp", function, inputs, {cotangent});
  return {traced.value(), traced.for_all(traced.pull_back(cotangent, true))};
}

ValueAndTangent jvp(const TensorFunction& function, const Tensors& inputs, const Tensors& tangents) {
  const Traced traced("jvp", function, inputs, tangents);
  return {traced.value(), PushForward(traced).along(traced.for_inexact(tangents))};
}

ValueAndGradients hvp(const TensorFunction& function, const Tensors& inputs, const Tensors& vectors) {
  const Traced traced("hvp", function, inputs, vectors);
  if (traced.value().numel() != 1)
    fail<ShapeError>("hvp: the function's value has shape ", traced.value().shape(), ", not one element");
  return {traced.value(), traced.for_all(traced.gradients(traced.pull_back({}, false), traced.for_inexact(vectors),
                                                          traced.inputs(), true))};
}

// Row by row, or column by column if those are fewer.
Tensors jacobian(const TensorFunction& function, const Tensors& inputs) {
  const Traced traced("jacobian", function, inputs);
  const Tensor value = traced.value();
  ops::require_floating("jacobian", value);
  const Tensors& by = traced.inputs();
  std::int64_t columns = 0;
  for (const Tensor& input : by) columns += is_complex(input.dtype()) ? value.numel() : input.numel();
  const bool by_columns = columns < value.numel();
  std::vector<Tensors> lines(by.size());
  if (by_columns) {
    const PushForward forward(traced);
    for (std::size_t i = 0; i < by.size(); ++i) {
      for (std::int64_t column = 0; column < by[i].numel(); ++column)
        lines[i].push_back(forward.along(i, unit_like(by[i], column)));
    }
  }
  for (std::int64_t row = 0; !by_columns && row < value.numel(); ++row) {
    const Tensors pulled = traced.pull_back(unit_like(value, row), true);
    for (std::size_t i = 0; i < by.size(); ++i) lines[i].push_back(pulled[i]);
  }
  Tensors results;
  for (std::size_t i = 0; i < by.size(); ++i) {
    Shape shape = value.shape();
    shape.append(by[i].shape().begin(), by[i].shape().end());
    results.push_back(lines[i].empty() ? zeros(shape, ops::beside(by[i], by[i].dtype()))
                                       : reshape(stack(lines[i], by_columns ? -1 : 0), shape).to(by[i].dtype()));
  }
  return traced.for_all(results);
}

}  // namespace frit
