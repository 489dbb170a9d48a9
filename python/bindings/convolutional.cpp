// Convolution, pooling and the norms over channels. Sizes come as tuples with one number for each axis.
#include <frit/nn/convolution.hpp>
#include <frit/ops/normalization.hpp>
#include <frit/ops/pooling.hpp>

#include "casters.hpp"
#include "window_sizes.hpp"

using namespace frit;

namespace {

const auto given = nb::arg();
const auto maybe = nb::arg().none();

std::pair<Tensor, Tensor> both(const ValuesAndIndices& found) { return {found.values, found.indices}; }

template <std::size_t axes, class Size>
void bind_conv(nb::module_& m, const char* name,
               Tensor (*conv)(const Tensor&, const Tensor&, const Tensor&, const ConvOptions<axes, Size>&)) {
  m.def(
      name,
      [conv](const Tensor& x, const Tensor& weight, const MaybeTensor& bias, const Shape& stride,
             const std::string& named_padding, const Shape& sides, const Shape& dilation, std::int64_t groups,
             int mode) {
        return conv(x, weight, or_undefined(bias),
                    {size_from<Size>(stride), padding_from<axes>(named_padding, sides), size_from<Size>(dilation),
                     groups, static_cast<PadMode>(mode)});
      },
      given, given, maybe, given, given, given, given, given, given);
}

template <class Size>
void bind_transposed(nb::module_& m, const char* name,
                     Tensor (*conv)(const Tensor&, const Tensor&, const Tensor&, const ConvTransposeOptions<Size>&)) {
  m.def(
      name,
      [conv](const Tensor& x, const Tensor& weight, const MaybeTensor& bias, const Shape& stride, const Shape& padding,
             const Shape& extra, std::int64_t groups, const Shape& dilation) {
        return conv(x, weight, or_undefined(bias),
                    {size_from<Size>(stride), size_from<Size>(padding), size_from<Size>(extra), groups,
                     size_from<Size>(dilation)});
      },
      given, given, maybe, given, given, given, given, given);
}

template <class Size>
void bind_max_pool(nb::module_& m, const char* name,
                   ValuesAndIndices (*pool)(const Tensor&, Size, const MaxPoolOptions<Size>&)) {
  m.def(name, [pool](const Tensor& x, const Shape& window, const Shape& stride, const Shape& padding,
                     const Shape& dilation, bool ceil_mode) {
    return both(pool(x, size_from<Size>(window),
                     {size_from<Size>(stride), size_from<Size>(padding), size_from<Size>(dilation), ceil_mode}));
  });
}

template <class Size>
void bind_avg_pool(nb::module_& m, const char* name, Tensor (*pool)(const Tensor&, Size, const AvgPoolOptions<Size>&)) {
  m.def(
      name,
      [pool](const Tensor& x, const Shape& window, const Shape& stride, const Shape& padding, bool ceil_mode,
             bool with_padding, std::optional<std::int64_t> divisor) {
        return pool(x, size_from<Size>(window),
                    {size_from<Size>(stride), size_from<Size>(padding), ceil_mode, with_padding, divisor});
      },
      given, given, given, given, given, given, maybe);
}

template <class Result, class Size>
void bind_adaptive(nb::module_& m, const char* name, Result (*pool)(const Tensor&, Size)) {
  m.def(name, [pool](const Tensor& x, const Shape& size) {
    if constexpr (std::is_same_v<Result, Tensor>) {
      return pool(x, size_from<Size>(size));
    } else {
      return both(pool(x, size_from<Size>(size)));
    }
  });
}

void bind_running_norm(nb::module_& m, const char* name, decltype(&batch_norm) norm) {
  m.def(
      name,
      [norm](const Tensor& x, const std::vector<std::optional<Parameter>>& variables, const MaybeTensor& weight,
             const MaybeTensor& bias, bool training, std::optional<double> momentum, double eps) {
        const auto variable = [&](std::size_t i) { return variables.at(i).value_or(Parameter()); };
        return norm(x, {variable(0), variable(1), variable(2)}, or_undefined(weight), or_undefined(bias),
                    {training, momentum, eps});
      },
      given, given, maybe, maybe, given, maybe, given);
}

}  // namespace

void bind_convolutional(nb::module_& m) {
  bind_conv(m, "conv1d", conv1d);
  bind_conv(m, "conv2d", conv2d);
  bind_conv(m, "conv3d", conv3d);
  bind_transposed(m, "conv_transpose1d", conv_transpose1d);
  bind_transposed(m, "conv_transpose2d", conv_transpose2d);
  bind_max_pool(m, "max_pool1d", max_pool1d_with_indices);
  bind_max_pool(m, "max_pool2d", max_pool2d_with_indices);
  bind_avg_pool(m, "avg_pool1d", avg_pool1d);
  bind_avg_pool(m, "avg_pool2d", avg_pool2d);
  bind_avg_pool(m, "avg_pool3d", avg_pool3d);
  bind_adaptive(m, "adaptive_avg_pool1d", adaptive_avg_pool1d);
  bind_adaptive(m, "adaptive_avg_pool2d", adaptive_avg_pool2d);
  bind_adaptive(m, "adaptive_avg_pool3d", adaptive_avg_pool3d);
  bind_adaptive(m, "adaptive_max_pool1d", adaptive_max_pool1d_with_indices);
  bind_adaptive(m, "adaptive_max_pool2d", adaptive_max_pool2d_with_indices);
  bind_running_norm(m, "batch_norm", batch_norm);
  bind_running_norm(m, "instance_norm", instance_norm);
  m.def(
      "group_norm",
      [](const Tensor& x, std::int64_t groups, const MaybeTensor& weight, const MaybeTensor& bias, double eps) {
        return group_norm(x, groups, or_undefined(weight), or_undefined(bias), eps);
      },
      given, given, maybe, maybe, given);
}
