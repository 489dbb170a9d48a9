#include <cmath>

#include "core/text.hpp"
#include "frit/ops/creation.hpp"
#include "quant/layout.hpp"

namespace frit::quant {
namespace {

// One factor of an adapter, which is float32 whatever the layer is given.
nn::Linear factor(const QuantizedMatrix& weight, std::int64_t rank, bool first) {
  if (rank < 1) fail<ValueError>("LoraLinear: the rank ", rank, " is not at least 1");
  return {first ? weight.shape()[1] : rank,
          first ? rank : weight.shape()[0],
          {.bias = false, .dtype = float32, .device = weight.device()}};
}

}  // namespace

QuantizedLinear::QuantizedLinear(const QuantizedMatrix& weight, const Tensor& given_bias)
    : codes(weight.codes()), scales(weight.scales()), shape_(weight.shape()), scheme_(weight.scheme()) {
  if (weight.zero_points().defined()) zero_points = nn::Buffer(weight.zero_points());
  if (given_bias.defined()) bias = Parameter(given_bias.detach(), false);
}

QuantizedLinear::QuantizedLinear(const nn::Linear& layer, const Scheme& scheme)
    : QuantizedLinear(quantize(layer.weight, scheme), layer.bias) {}

// `to` may have converted the scales along with a model's other floats.
QuantizedMatrix QuantizedLinear::weight() const {
  return {shape_, scheme_, codes, scales.value().to(dtype_of_scales(scheme_)), zero_points};
}

Tensor QuantizedLinear::forward(const Tensor& x) const { return linear(x, weight(), bias); }

LoraLinear::LoraLinear(QuantizedLinear layer, const LoraOptions& options)
    : base(std::move(layer)),
      lora_A(factor(base.weight(), options.rank, true)),
      lora_B(factor(base.weight(), options.rank, false)),
      scaling_(options.alpha ? *options.alpha / static_cast<double>(options.rank) : 1) {
  if (!std::isfinite(scaling_)) fail<ValueError>("LoraLinear: alpha is not finite");
  lora_B.weight.assign(zeros_like(lora_B.weight));
}

Tensor LoraLinear::forward(const Tensor& x) {
  const Tensor frozen = base(x);
  return (frozen + lora_B(lora_A(x)) * scaling_).to(frozen.dtype());
}

}  // namespace frit::quant
