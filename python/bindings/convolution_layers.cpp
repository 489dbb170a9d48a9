#include <frit/nn/convolution.hpp>

#include "bound_layer.hpp"
#include "window_sizes.hpp"

using namespace frit;
using namespace frit::nn;

namespace {

// The package's own conversions, which its functions use too.
template <class... Args>
nb::object converted(const char* function, const Args&... args) {
  static const nb::handle conversions = nb::module_::import_("frit.nn._convolution").release();
  return conversions.attr(function)(args...);
}

Shape sizes_of(std::int64_t size) { return {size}; }
Shape sizes_of(Size2d size) { return {size.height, size.width}; }
Shape sizes_of(Size3d size) { return {size.depth, size.height, size.width}; }

// A number for each axis.
template <class Layer, class Options, class Size>
void bind_size(BoundLayer<Layer>& bound, const char* name, Size Options::* field) {
  bound.fact(name, [field](Layer& layer) { return sizes_of(layer.options.*field); });
  bound.before_call([name, field](Layer& layer, ModuleCall& call) {
    const nb::object given = call.attribute(name);
    const std::size_t axes = std::is_same_v<Size, Size3d> ? 3 : 1 + std::is_same_v<Size, Size2d>;
    Shape sizes;
    if (!nb::try_cast(given, sizes) || sizes.size() != axes)
      sizes = nb::cast<Shape>(converted("per_axis", name, given, axes));
    layer.options.*field = size_from<Size>(sizes);
  });
}

template <class Layer, class Size>
BoundLayer<Layer> bind_filters(nb::module_& m, const char* name) {
  using Options = decltype(Layer::options);
  BoundLayer<Layer> bound(m, name, [] { return Layer(1, 1, 1); });
  bound.constructor([](std::int64_t in, std::int64_t out, const Shape& window, std::int64_t groups, bool bias,
                       const TensorOptions& options) {
    return Layer(in, out, size_from<Size>(window),
                 {.groups = groups, .bias = bias, .dtype = options.dtype, .device = options.device});
  });
  bound.fact("kernel_size", [](Layer& layer) {
    const Shape shape = layer.weight.shape();
    return Shape(shape.begin() + 2, shape.end());
  });
  bound.setting("groups", [](Layer& layer) -> auto& { return layer.options.groups; });
  bind_size(bound, "stride", &Options::stride);
  bind_size(bound, "dilation", &Options::dilation);
  return bound;
}

template <class Layer, std::size_t axes, class Size>
void bind_conv(nb::module_& m, const char* name) {
  bind_filters<Layer, Size>(m, name)
      .fact("in_channels", [](Layer& layer) { return layer.weight.shape()[1] * layer.options.groups; })
      .fact("out_channels", [](Layer& layer) { return layer.weight.shape()[0]; })
      .fact("padding",
            [](Layer& layer) {
              std::vector<std::pair<std::int64_t, std::int64_t>> sides;
              sides.reserve(layer.options.padding.sides.size());
              for (const auto& [before, after] : layer.options.padding.sides) sides.emplace_back(before, after);
              return converted("_padding_of", layer.options.padding.same, sides);
            })
      .fact("padding_mode",
            [](Layer& layer) { return converted("_mode_name", static_cast<int>(layer.options.padding_mode)); })
      .before_call([](Layer& layer, ModuleCall& call) {
        const auto [named, sides] =
            nb::cast<std::pair<std::string, Shape>>(converted("_sides", call.attribute("padding"), axes));
        layer.options.padding = padding_from<axes>(named, sides);
        layer.options.padding_mode =
            static_cast<PadMode>(nb::cast<int>(converted("_mode", call.attribute("padding_mode"))));
      })
      .forward();
}

template <class Layer, class Size>
void bind_transposed(nb::module_& m, const char* name) {
  using Options = decltype(Layer::options);
  BoundLayer<Layer> bound = bind_filters<Layer, Size>(m, name);
  bind_size(bound, "padding", &Options::padding);
  bind_size(bound, "output_padding", &Options::output_padding);
  bound.fact("in_channels", [](Layer& layer) { return layer.weight.shape()[0]; })
      .fact("out_channels", [](Layer& layer) { return layer.weight.shape()[1] * layer.options.groups; })
      .method("forward", [](Layer& layer, ModuleCall& call, const TensorHandle& x, const std::optional<Shape>& size) {
        return call.output(size ? layer.forward(call.input(x), size_from<Size>(*size)) : layer.forward(call.input(x)));
      });
}

}  // namespace

void bind_convolution_layers(nb::module_& m) {
  bind_conv<Conv1d, 1, std::int64_t>(m, "Conv1d");
  bind_conv<Conv2d, 2, Size2d>(m, "Conv2d");
  bind_conv<Conv3d, 3, Size3d>(m, "Conv3d");
  bind_transposed<ConvTranspose1d, std::int64_t>(m, "ConvTranspose1d");
  bind_transposed<ConvTranspose2d, Size2d>(m, "ConvTranspose2d");
}
