#include <nanobind/stl/array.h>

#include <frit/nn/transformer.hpp>
#include <frit/ops/attention.hpp>
#include <frit/ops/normalization.hpp>

#include "casters.hpp"

using namespace frit;

namespace {

const auto given = nb::arg();
const auto maybe = nb::arg().none();

}  // namespace

void bind_transformers(nb::module_& m) {
  m.def("swiglu", &swiglu);
  m.def(
      "embedding",
      [](const Tensor& indices, const Tensor& weight, std::optional<std::int64_t> padding) {
        return embedding(indices, weight, {padding});
      },
      given, given, maybe);
  m.def(
      "layer_norm",
      [](const Tensor& x, const Shape& shape, const MaybeTensor& weight, const MaybeTensor& bias, double eps) {
        return layer_norm(x, shape, or_undefined(weight), or_undefined(bias), eps);
      },
      given, given, maybe, maybe, given);
  m.def(
      "rms_norm",
      [](const Tensor& x, const Shape& shape, const MaybeTensor& weight, std::optional<double> eps) {
        return rms_norm(x, shape, or_undefined(weight), eps);
      },
      given, given, maybe, maybe);
  m.def(
      "rotary",
      [](const Tensor& x, const MaybeTensor& positions, double base, bool interleaved, const MaybeTensor& frequencies,
         std::optional<std::int64_t> width) {
        return rotary(x, {or_undefined(positions), base, interleaved, or_undefined(frequencies), width});
      },
      given, maybe, given, given, maybe, maybe);
  m.def(
      "attention",
      [](const Tensor& query, const Tensor& key, const Tensor& value, const MaybeTensor& mask, double dropout,
         bool causal, std::optional<double> scale, bool grouped, std::optional<std::int64_t> window,
         std::optional<double> softcap, const MaybeTensor& sequence_ids) {
        return scaled_dot_product_attention(
            query, key, value,
            {or_undefined(mask), dropout, causal, scale, grouped, window, softcap, or_undefined(sequence_ids)});
      },
      given, given, given, maybe, given, given, maybe, given, maybe, maybe, maybe);
}
