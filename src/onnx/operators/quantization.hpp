#pragma once

#include "onnx/operators/common.hpp"

namespace frit::onnx::importer {

// Sums of this many products of 8-bit numbers, less their zero points, are exact in float32.
inline constexpr std::int64_t exact_terms = 256;

// An integer input less the zero point, if it has one, as float32. A vector of zero points runs along `axis`.
Tensor centred(const NodeContext& c, std::size_t input, std::size_t zero_point, std::int64_t axis);

// Exact sums times `scale`, rounded and shifted into the dtype of `zero_point`.
Tensor requantized(const Tensor& sums, const Tensor& scale, const Tensor& zero_point);

}  // namespace frit::onnx::importer
