#pragma once

#include "onnx/operators/common.hpp"

namespace frit::onnx::importer {

// A layer norm or, without `centres`, an RMS norm of the axes from `first` on. The weight and the bias broadcast, and
// may be undefined.
Tensor normalized(const Tensor& x, std::int64_t first, bool centres, const Tensor& weight, const Tensor& bias,
                  double epsilon);

// `log_softmax` that keeps the digits of a log-probability near 0, as ONNX asks.
Tensor exact_log_softmax(const Tensor& x, std::int64_t axis);

}  // namespace frit::onnx::importer
