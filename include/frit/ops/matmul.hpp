#pragma once

#include "frit/tensor.hpp"

namespace frit {

/// The matrix product over the last two axes; the others broadcast. A vector counts as a row on the left and as a
/// column on the right.
FRIT_API Tensor matmul(const Tensor& a, const Tensor& b);

/// One matmul for each of the groups into which `group_sizes` cuts a dimension, as a mixture of experts needs. With `a`
/// [rows, k] and `b` [groups, k, n], each group of rows has its own matrix, and rows after the last group give zeros.
/// With `a` [m, k] and `b` [k, n], each group of the k terms has its own result, in [groups, m, n]. The sizes stay on
/// the device, so nothing waits for them.
FRIT_API Tensor grouped_matmul(const Tensor& a, const Tensor& b, const Tensor& group_sizes);

/// `matmul` of two int8 tensors, with exact sums in int32.
FRIT_API Tensor int_matmul(const Tensor& a, const Tensor& b);

struct ScaledMatmulOptions {
  Tensor bias = {};
  DType dtype = float32;  ///< Of the result.
};
/// `matmul(a, b) * scale_a * scale_b + bias` for 8-bit floats, summed in float32 and rounded once. The scales broadcast
/// against the result: one for all, or for `a` one for each row and for `b` one for each column.
FRIT_API Tensor scaled_matmul(const Tensor& a, const Tensor& b, const Operand& scale_a, const Operand& scale_b,
                              const ScaledMatmulOptions& options = {});

/// The first word names what stands for the sum, and the second what stands for the product.
enum class Semiring : std::uint8_t { MinPlus, MaxPlus, MaxMin, MinMax, PlusMax, OrAnd };
/// The product of matrices over another pair of operations.
FRIT_API Tensor semiring_matmul(const Tensor& a, const Tensor& b, Semiring semiring);

/// NumPy's `einsum`, as matrix products in an order that keeps the work small.
FRIT_API Tensor einsum(std::string_view equation, const Tensors& operands);
/// Sums the products over the last `count` axes of `a` and the first `count` of `b`.
FRIT_API Tensor tensordot(const Tensor& a, const Tensor& b, std::int64_t count = 2);
/// Sums the products over pairs of axes.
FRIT_API Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& axes_a, const Shape& axes_b);
/// The sum of conj(a) * b along `axis`. The other axes broadcast.
FRIT_API Tensor vecdot(const Tensor& a, const Tensor& b, std::int64_t axis = -1);
/// The Kronecker product.
FRIT_API Tensor kron(const Tensor& a, const Tensor& b);

}  // namespace frit
