#pragma once

#include "core/dtype.hpp"
#include "sparse/pattern.hpp"

// What the public functions are made of. All of it is differentiable, and takes any real or complex floats. A dense
// operand's first axis goes with the matrix, and its other axes count as columns.
namespace frit::sparse {

// The matrix times `x`.
Tensor product(const PatternRef& pattern, const Tensor& values, const Tensor& x);

// For each entry, the sum of u[row] * conj(v[column]).
Tensor sampled_product(const PatternRef& pattern, const Tensor& u, const Tensor& v);

// For each row and each column of the real `x`, the entry of the first largest term of the product, or -1.
Tensor winners(const PatternRef& pattern, const Tensor& values, const Tensor& x);

// The values in the order of the transposed pattern.
Tensor transposed_values(const PatternRef& pattern, const Tensor& values);

// The values at `entries`, and zero for -1.
Tensor values_or_zero(const Tensor& values, const Tensor& entries);

// The dtype that a sparse routine computes `dtype` in.
constexpr DType working_dtype(DType dtype) { return widened(inexact(dtype)); }

// `x` with the axis that meets a matrix first, and back: a vector's only one, or else the last but one.
Tensor rows_first(const Tensor& x);
Tensor rows_back(const Tensor& x);
// Raises unless that axis has the size `rows`. The message names the operand as `what`.
void check_rows(std::string_view op, const Tensor& x, std::int64_t rows, std::string_view what);

}  // namespace frit::sparse
