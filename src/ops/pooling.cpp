#include "autograd/tape.hpp"
#include "frit/ops.hpp"
#include "ops/window.hpp"

namespace frit {
namespace {

using kernel::Window;
using namespace ops;

constexpr Operation max_pool_op{
    {"max_pool2d"}, [](const Operation&, Builder& builder, const Call& call) {
      return builder.max_pool(
          {.input = call.inputs[0].shape, .output = call.shape, .window = window_of(call.attributes)}, call.inputs);
    }};

constexpr Operation max_pool_gradient{
    {"max_pool2d gradient"}, [](const Operation&, Builder& builder, const Call& call) {
      return builder.max_pool(
          {.gradient = true, .input = call.shape, .output = call.inputs[0].shape, .window = window_of(call.attributes)},
          call.inputs);
    }};

Window window_for(const Shape& images, Size2d size, const MaxPool2dOptions& options) {
  Window window{.size = pair_of(size),
                .stride = pair_of(options.stride.value_or(size)),
                .dilation = pair_of(options.dilation),
                .pad_before = pair_of(options.padding),
                .pad_after = pair_of(options.padding)};
  check_window("max_pool2d", window);
  for (std::size_t i = 0; i < 2; ++i) {
    if (window.pad_before[i] > window.size[i] / 2) {
      fail<ValueError>("max_pool2d: padding ", window.pad_before[i], " is more than half of the window's ",
                       window.size[i]);
    }
    // Ceil mode is more padding at the end, as long as the window that it adds starts before the image ends.
    const std::int64_t room = images[2 + i] + 2 * window.pad_before[i] - window.span(i) + window.stride[i] - 1;
    const std::int64_t last_start = room / window.stride[i] * window.stride[i];
    if (options.ceil_mode && room >= 0) {
      const std::int64_t start =
          last_start < images[2 + i] + window.pad_before[i] ? last_start : last_start - window.stride[i];
      window.pad_after[i] = start + window.span(i) - images[2 + i] - window.pad_before[i];
    }
  }
  return window;
}

// The gradient's own gradient. A window that covers only padding has the position -1.
Tensor pick_again(const autograd::Backward& backward) {
  const Tensor& positions = backward.saved[0];
  return where(positions < 0, 0,
               reshape(gather(flatten(backward.grad, 2), 2, flatten(positions, 2)), positions.shape()));
}

// The positions are int32.
ValuesAndIndices pool(const Tensor& x, Size2d size, const MaxPool2dOptions& options) {
  check_images("max_pool2d", x);
  if (x.ndim() == 3) {
    const ValuesAndIndices batch = pool(expand_dims(x, 0), size, options);
    return {squeeze(batch.values, 0), squeeze(batch.indices, 0)};
  }
  const Window window = window_for(x.shape(), size, options);
  const Shape attributes = to_attributes(window);
  const Shape shape = slid_shape("max_pool2d", x.shape(), window);
  const std::vector<Tensor> results = Record(max_pool_op, shape, x.dtype())
                                          .input(x)
                                          .attributes(attributes)
                                          .submit_tuple({{shape, x.dtype()}, {shape, int32}});
  const auto rule = [attributes](const autograd::Backward& backward) {
    const Tensor spread = Record(max_pool_gradient, backward.input_shape, backward.grad.dtype())
                              .inputs({backward.grad, backward.saved[0]})
                              .attributes(attributes)
                              .submit();
    return autograd::differentiable(max_pool_gradient.name, spread, {backward.grad}, {backward.saved[0]}, pick_again);
  };
  return {autograd::differentiable("max_pool2d", results[0], {x}, {results[1]}, rule), results[1]};
}

}  // namespace

Tensor max_pool2d(const Tensor& x, Size2d window, const MaxPool2dOptions& options) {
  return pool(x, window, options).values;
}

ValuesAndIndices max_pool2d_with_indices(const Tensor& x, Size2d window, const MaxPool2dOptions& options) {
  const ValuesAndIndices found = pool(x, window, options);
  return {found.values, found.indices.to(int64)};
}

}  // namespace frit
