#include <nanobind/stl/array.h>

#include <frit/nn/transformer.hpp>
#include <frit/ops/attention.hpp>
#include <frit/ops/normalization.hpp>

#include "casters.hpp"

using namespace frit;

namespace {

const auto given = nb::arg();
const auto maybe = nb::arg().none();

void bind_functions(nb::module_& m) {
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
      [](const Tensor& x, const MaybeTensor& positions, double base, bool interleaved) {
        return rotary(x, {or_undefined(positions), base, interleaved});
      },
      given, maybe, given, given);
  m.def(
      "attention",
      [](const Tensor& query, const Tensor& key, const Tensor& value, const MaybeTensor& mask, double dropout,
         bool causal, std::optional<double> scale, bool grouped) {
        return scaled_dot_product_attention(query, key, value, {or_undefined(mask), dropout, causal, scale, grouped});
      },
      given, given, given, maybe, given, given, maybe, given);
  m.def("attend_with_heads", [](const std::array<Tensor, 3>& sequences, std::int64_t heads, double dropout,
                                const std::array<MaybeTensor, 9>& tensors, const std::array<bool, 5>& flags) {
    const auto at = [&](std::size_t i) { return or_undefined(tensors[i]); };
    const auto [zero_key, batch_first, causal, need_weights, averaged] = flags;
    const detail::AttentionHeads layer{heads, dropout, zero_key, batch_first, at(0), at(1),
                                       at(2), at(3),   at(4),    at(5),       at(6)};
    const nn::AttentionResult result =
        layer.attend(sequences[0], sequences[1], sequences[2], {at(7), at(8), causal, need_weights, averaged});
    return std::pair(result.output, or_none(result.weights));
  });
}

void bind_cells(nb::module_& m) {
  m.def(
      "embedding_cell",
      [](std::int64_t rows, std::int64_t size, std::optional<std::int64_t> padding, const TensorOptions& options) {
        return nn::Embedding(rows, size, {padding, options.dtype, options.device}).weight;
      },
      given, given, maybe, given);
  m.def("attention_cells", [](std::int64_t size, std::int64_t heads, double dropout, bool bias, bool learned_key,
                              std::int64_t key_size, std::int64_t value_size, const TensorOptions& options) {
    return nn::MultiheadAttention(size, heads,
                                  {.dropout = dropout,
                                   .bias = bias,
                                   .add_bias_kv = learned_key,
                                   .kdim = key_size,
                                   .vdim = value_size,
                                   .dtype = options.dtype,
                                   .device = options.device})
        .named_parameters();
  });
}

}  // namespace

void bind_transformers(nb::module_& m) {
  bind_functions(m);
  bind_cells(m);
}
