#pragma once

#include "frit/nn/layers.hpp"
#include "frit/ops/activation.hpp"
#include "frit/ops/interpolate.hpp"

// More activations as layers, and other layers with no state but their settings.
namespace frit::nn {

// Each of these applies the function of its name.
// clang-format off
struct SELU : Activation<selu> { FRIT_CALLABLE };
struct Softsign : Activation<softsign> { FRIT_CALLABLE };
struct Mish : Activation<mish> { FRIT_CALLABLE };
struct LogSigmoid : Activation<logsigmoid> { FRIT_CALLABLE };
struct ReLU6 : Activation<relu6> { FRIT_CALLABLE };
struct Hardsigmoid : Activation<hardsigmoid> { FRIT_CALLABLE };
struct Hardswish : Activation<hardswish> { FRIT_CALLABLE };
struct Tanhshrink : Activation<tanhshrink> { FRIT_CALLABLE };
// clang-format on

/// `elu` as a layer.
struct ELU : Module {
  ELU() = default;
  explicit ELU(double given) : alpha(given) {}

  double alpha = 1;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return elu(x, alpha); }
};

/// `celu` as a layer.
struct CELU : Module {
  CELU() = default;
  explicit CELU(double given) : alpha(given) {}

  double alpha = 1;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return celu(x, alpha); }
};

/// `softplus` as a layer.
struct Softplus : Module {
  Softplus() = default;
  explicit Softplus(const SoftplusOptions& given) : options(given) {}

  SoftplusOptions options;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return softplus(x, options); }
};

/// `hardtanh` as a layer.
struct Hardtanh : Module {
  Hardtanh() = default;
  Hardtanh(double low, double high) : min_val(low), max_val(high) {}

  double min_val = -1;
  double max_val = 1;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return hardtanh(x, min_val, max_val); }
};

/// `softshrink` as a layer.
struct Softshrink : Module {
  Softshrink() = default;
  explicit Softshrink(double given) : lambd(given) {}

  double lambd = 0.5;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return softshrink(x, lambd); }
};

/// `hardshrink` as a layer.
struct Hardshrink : Module {
  Hardshrink() = default;
  explicit Hardshrink(double given) : lambd(given) {}

  double lambd = 0.5;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return hardshrink(x, lambd); }
};

/// `threshold` as a layer.
struct Threshold : Module {
  Threshold(double limit, double replacement) : threshold(limit), value(replacement) {}

  double threshold;
  double value;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return frit::threshold(x, threshold, value); }
};

/// `glu` as a layer.
struct GLU : Module {
  GLU() = default;
  explicit GLU(std::int64_t given) : dim(given) {}

  std::int64_t dim = -1;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return glu(x, dim); }
};

struct PReLUOptions {
  double init = 0.25;
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// `prelu` with slopes of its own: one, or one for each channel.
struct FRIT_API PReLU : Module {
  PReLU() : PReLU(1) {}
  explicit PReLU(std::int64_t num_parameters, const PReLUOptions& options = {});

  Parameter weight;
  FRIT_MEMBERS(weight)

  [[nodiscard]] Tensor forward(const Tensor& x) const { return prelu(x, weight); }
};

/// Returns its input, in the place of a layer that is left out.
struct Identity : Module {
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return x; }
};

/// Splits one axis into several, of which one size may be -1.
struct FRIT_API Unflatten : Module {
  Unflatten(std::int64_t axis, Shape sizes) : dim(axis), unflattened_size(std::move(sizes)) {}

  std::int64_t dim;
  Shape unflattened_size;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const;
};

/// `dropout2d` while the module is training.
struct FRIT_API Dropout2d : Module {
  Dropout2d() = default;
  explicit Dropout2d(double probability);

  double p = 0.5;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return dropout2d(x, p, training()); }
};

/// `interpolate` as a layer.
struct Upsample : Module {
  explicit Upsample(InterpolateOptions given) : options(std::move(given)) {}

  InterpolateOptions options;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return interpolate(x, options); }
};

}  // namespace frit::nn
