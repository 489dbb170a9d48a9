#include "autograd/tape.hpp"
#include "frit/ops.hpp"
#include "ops/nn/window.hpp"
#include "ops/recording/operation_with.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using namespace ops;

constexpr OperationWith<Slides> max_pool_op{
    {.name = "max_pool2d"}, [](Builder& builder, const Call& call, const Slides& slides) {
      return builder.max_pool({.input = call.inputs[0].shape, .output = call.shape, .window = window_of(slides)},
                              call.inputs);
    }};

constexpr OperationWith<Slides> max_pool_gradient{
    {.name = "max_pool2d gradient"}, [](Builder& builder, const Call& call, const Slides& slides) {
      return builder.max_pool(
          {.gradient = true, .input = call.shape, .output = call.inputs[0].shape, .window = window_of(slides)},
          call.inputs);
    }};

// The gradient's own gradient. A window that covers only padding has the position -1.
Tensor pick_again(const autograd::Backward& backward) {
  const Tensor& positions = backward.saved[0];
  return where(positions < 0, 0,
               reshape(gather(flatten(backward.grad, 2), 2, flatten(positions, 2)), positions.shape()));
}

// The positions are int32.
ValuesAndIndices pool_images(const Tensor& x, const Shape& shape, const Slides& slides) {
  const std::vector<Tensor> results =
      Record(max_pool_op, shape, x.dtype(), slides).input(x).submit_tuple({{shape, x.dtype()}, {shape, int32}});
  const auto rule = [slides](const autograd::Backward& backward) {
    const Tensor spread = Record(max_pool_gradient, backward.input_shape, backward.grad.dtype(), slides)
                              .inputs({backward.grad, backward.saved[0]})
                              .submit();
    return autograd::differentiable(max_pool_gradient.name, spread, {backward.grad}, {backward.saved[0]}, pick_again);
  };
  return {autograd::differentiable("max_pool2d", results[0], {x}, {results[1]}, rule), results[1]};
}

template <class Size>
ValuesAndIndices pool(std::string_view op, const Tensor& x, Size window, const MaxPoolOptions<Size>& options) {
  const Slides slides = pooling_slides(op, x, sizes_of(window), sizes_of(options.stride.value_or(window)),
                                       sizes_of(options.padding), sizes_of(options.dilation), options.ceil_mode);
  static constexpr Op max_pool{.name = "max_pool", .traced_as = TracedAs::MaxPool};
  return traced(
      max_pool, [&] { return TracedCall({x}, tracing::PoolAttributes{slides}); },
      [&]() -> ValuesAndIndices {
        const Shape shape = slid_shape(op, x.shape(), slides);
        const Tensor images = as_images(x, slides.size());
        const ValuesAndIndices found = pool_images(images, slid_shape(op, images.shape(), slides), slides);
        return {reshape(found.values, shape), reshape(found.indices, shape)};
      });
}

ValuesAndIndices with_wide_indices(const ValuesAndIndices& found) { return {found.values, found.indices.to(int64)}; }

}  // namespace

Tensor max_pool1d(const Tensor& x, std::int64_t window, const MaxPool1dOptions& options) {
  return pool("max_pool1d", x, window, options).values;
}

Tensor max_pool2d(const Tensor& x, Size2d window, const MaxPool2dOptions& options) {
  return pool("max_pool2d", x, window, options).values;
}

ValuesAndIndices max_pool1d_with_indices(const Tensor& x, std::int64_t window, const MaxPool1dOptions& options) {
  return with_wide_indices(pool("max_pool1d", x, window, options));
}

ValuesAndIndices max_pool2d_with_indices(const Tensor& x, Size2d window, const MaxPool2dOptions& options) {
  return with_wide_indices(pool("max_pool2d", x, window, options));
}

}  // namespace frit
