#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include <frit/nn/activation.hpp>
#include <frit/nn/init.hpp>
#include <frit/nn/recurrent.hpp>
#include <frit/nn/summary.hpp>
#include <frit/ops/detection.hpp>
#include <frit/ops/loss.hpp>
#include <frit/ops/sampling.hpp>

#include "casters.hpp"

using namespace frit;

namespace {

const auto given = nb::arg();
const auto maybe = nb::arg().none();

void bind_activations(nb::module_& m) {
  m.def("elu", &elu).def("celu", &celu).def("selu", &selu).def("softsign", &softsign).def("mish", &mish);
  m.def("logsigmoid", &logsigmoid).def("hardtanh", &hardtanh).def("relu6", &relu6).def("hardsigmoid", &hardsigmoid);
  m.def("hardswish", &hardswish).def("softshrink", &softshrink).def("hardshrink", &hardshrink);
  m.def("tanhshrink", &tanhshrink).def("threshold", &threshold).def("prelu", &prelu).def("glu", &glu);
  m.def("dropout2d", &dropout2d);
  m.def("softplus", [](const Tensor& x, double beta, double limit) { return softplus(x, {beta, limit}); });
  m.def("normalize", [](const Tensor& x, double p, const std::vector<std::int64_t>& axes, double eps) {
    return normalize(x, {p, axes, eps});
  });
  m.def("unflatten",
        [](const Tensor& x, std::int64_t axis, const Shape& sizes) { return nn::Unflatten(axis, sizes).forward(x); });
}

void bind_resampling(nb::module_& m) {
  m.def("interpolate", [](const Tensor& x, const Shape& size, const std::vector<double>& factors, int mode,
                          bool align_corners, bool recompute, bool antialias) {
    return interpolate(x, {size, factors, static_cast<InterpolateMode>(mode), align_corners, recompute, antialias});
  });
  m.def("grid_sample", [](const Tensor& x, const Tensor& grid, int mode, int padding, bool align_corners) {
    return grid_sample(x, grid, {static_cast<SampleMode>(mode), static_cast<SamplePadding>(padding), align_corners});
  });
  m.def("affine_grid", [](const Tensor& theta, const Shape& size, bool align_corners) {
    return affine_grid(theta, size, {align_corners});
  });
  m.def("nms",
        [](const Tensor& boxes, const Tensor& scores, double threshold) { return nms(boxes, scores, threshold); });
}

void bind_losses(nb::module_& m) {
  m.def("l1_loss",
        [](const Tensor& x, const Tensor& target, Reduction reduction) { return l1_loss(x, target, {reduction}); });
  m.def("smooth_l1_loss", [](const Tensor& x, const Tensor& target, Reduction reduction, double beta) {
    return smooth_l1_loss(x, target, {reduction, beta});
  });
  m.def("huber_loss", [](const Tensor& x, const Tensor& target, Reduction reduction, double delta) {
    return huber_loss(x, target, {reduction, delta});
  });
  m.def("kl_div", [](const Tensor& x, const Tensor& target, int reduction, bool log_target) {
    return kl_div(x, target, {static_cast<KLDivReduction>(reduction), log_target});
  });
  m.def(
      "nll_loss",
      [](const Tensor& x, const Tensor& target, const MaybeTensor& weight, std::int64_t ignored, Reduction reduction) {
        return nll_loss(x, target, {or_undefined(weight), ignored, reduction});
      },
      given, given, maybe, given, given);
  m.def(
      "binary_cross_entropy",
      [](const Tensor& x, const Tensor& target, const MaybeTensor& weight, Reduction reduction) {
        return binary_cross_entropy(x, target, {or_undefined(weight), reduction});
      },
      given, given, maybe, given);
  m.def(
      "binary_cross_entropy_with_logits",
      [](const Tensor& x, const Tensor& target, const MaybeTensor& weight, Reduction reduction,
         const MaybeTensor& positive) {
        return binary_cross_entropy_with_logits(x, target, {or_undefined(weight), reduction, or_undefined(positive)});
      },
      given, given, maybe, given, maybe);
}

void bind_initialisers(nb::module_& m) {
  namespace init = nn::init;
  m.def("init_eye", &init::eye).def("init_dirac", &init::dirac).def("init_sparse", &init::sparse);
  m.def("init_orthogonal", &init::orthogonal, Waits());
  m.def("init_xavier_uniform", &init::xavier_uniform).def("init_xavier_normal", &init::xavier_normal);
  m.def(
      "init_trunc_normal",
      [](const Parameter& variable, double mean, double deviation, double low, double high) {
        init::trunc_normal(variable, {mean, deviation, low, high});
      },
      Waits());
  m.def("init_calculate_gain", [](int nonlinearity, double slope) {
    return init::calculate_gain(static_cast<init::Nonlinearity>(nonlinearity), slope);
  });
  m.def("init_kaiming", [](const Parameter& variable, bool is_uniform, double slope, int mode, int nonlinearity) {
    (is_uniform ? init::kaiming_uniform : init::kaiming_normal)(
        variable, {slope, static_cast<init::FanMode>(mode), static_cast<init::Nonlinearity>(nonlinearity)});
  });
}

void bind_summary(nb::module_& m) {
  using Outline =
      std::tuple<std::string, std::string, int, std::optional<Shape>, NamedParameters, std::vector<Parameter>>;
  m.def("rehearse", &detail::rehearse);
  m.def("count_layers", [](const std::vector<Outline>& modules) {
    std::vector<detail::LayerOutline> outlines;
    outlines.reserve(modules.size());
    for (const auto& [name, type, depth, shape, parameters, buffers] : modules)
      outlines.push_back({{name, type, depth, shape}, parameters, buffers});
    const nn::ModelSummary model = detail::count_layers(outlines);
    nb::list layers;
    for (const auto& [name, type, depth, shape, parameters, trainable, tied_to] : model.layers)
      layers.append(nb::make_tuple(name, type, depth, shape, parameters, trainable, tied_to));
    return nb::make_tuple(layers, model.parameters, model.trainable, model.frozen, model.buffers, to_string(model));
  });
}

}  // namespace

void bind_layers(nb::module_& m) {
  bind_activations(m);
  bind_resampling(m);
  bind_losses(m);
  bind_initialisers(m);
  bind_summary(m);
}
