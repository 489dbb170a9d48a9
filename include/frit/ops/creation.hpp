#pragma once

#include <functional>
#include <initializer_list>
#include <iterator>
#include <span>

#include "frit/tensor.hpp"

namespace frit {

/// A tensor filled with `value`; by default bool, int64 or float32, as the value is.
FRIT_API Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});
/// A tensor of zeros.
FRIT_API Tensor zeros(const Shape& shape, const TensorOptions& options = {});
/// A tensor of ones.
FRIT_API Tensor ones(const Shape& shape, const TensorOptions& options = {});
/// `full` with the shape of `x` and, by default, its dtype and device.
FRIT_API Tensor full_like(const Tensor& x, Scalar value, const TensorOptions& options = {});
/// Zeros like `x`.
FRIT_API Tensor zeros_like(const Tensor& x, const TensorOptions& options = {});
/// Ones like `x`.
FRIT_API Tensor ones_like(const Tensor& x, const TensorOptions& options = {});
/// 0, 1, ... up to but not including `stop`.
FRIT_API Tensor arange(Scalar stop, const TensorOptions& options = {});
/// `start`, `start + step`, ... up to but not including `stop`.
FRIT_API Tensor arange(Scalar start, Scalar stop, Scalar step = 1, const TensorOptions& options = {});
/// `count` evenly spaced numbers from `start` to `stop`, both included.
FRIT_API Tensor linspace(Scalar start, Scalar stop, std::int64_t count, const TensorOptions& options = {});
/// An identity matrix.
FRIT_API Tensor eye(std::int64_t size, const TensorOptions& options = {});

/// A matrix with ones on its diagonal.
FRIT_API Tensor eye(std::int64_t rows, std::int64_t columns, const TensorOptions& options = {});

/// A matrix with ones on the diagonal `offset` places above the main one.
FRIT_API Tensor eye(std::int64_t rows, std::int64_t columns, std::int64_t offset, const TensorOptions& options = {});

/// Copies row-major elements of `dtype` before it returns, and converts them if `options` names another dtype.
FRIT_API Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                           const TensorOptions& options = {});

/// A CPU tensor on the caller's memory, which frit never writes. The caller must not write it either until `release`
/// has been called.
FRIT_API Tensor borrow(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                       std::function<void()> release);

/// Copies a `std::vector`, `std::span` or other contiguous range, in row-major order.
template <class Range, Element T = std::remove_cvref_t<decltype(*std::data(std::declval<const Range&>()))>>
Tensor asarray(const Range& values, const Shape& shape, const TensorOptions& options = {}) {
  return from_bytes(std::as_bytes(std::span(std::data(values), std::size(values))), shape, dtype_of<T>(), options);
}

/// Copies a contiguous range into a one-dimensional tensor.
template <class Range, Element T = std::remove_cvref_t<decltype(*std::data(std::declval<const Range&>()))>>
Tensor asarray(const Range& values, const TensorOptions& options = {}) {
  return asarray(values, Shape{static_cast<std::int64_t>(std::size(values))}, options);
}

/// A one-dimensional tensor of literal numbers; by default bool, int64 or float32, as they are.
FRIT_API Tensor asarray(std::initializer_list<Scalar> values, const TensorOptions& options = {});

}  // namespace frit
