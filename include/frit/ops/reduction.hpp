#pragma once

#include <optional>

#include "frit/tensor.hpp"

namespace frit {

struct ReduceOptions {
  bool keepdims = false;  ///< The reduced axes stay, with size 1.
};

struct SumOptions {
  bool keepdims = false;
  std::optional<DType> dtype = {};  ///< Of the result. The elements are converted to it first.
};

struct CumulativeOptions {
  std::optional<DType> dtype = {};  ///< By default as for `sum`.
  bool include_initial = false;     ///< Starts with the total of no elements.
};

struct VarianceOptions {
  double correction = 0;  ///< Subtracted from the count; 1 gives the unbiased estimate.
  bool keepdims = false;
};

/// The sum. Bool and signed integers give int64, and unsigned ones uint64.
FRIT_API Tensor sum(const Tensor& x, const Axes& axes = {}, const SumOptions& options = {});
/// The product, in the dtype of a sum.
FRIT_API Tensor prod(const Tensor& x, const Axes& axes = {}, const SumOptions& options = {});
/// The running sums along `axis`.
FRIT_API Tensor cumsum(const Tensor& x, std::int64_t axis, const CumulativeOptions& options = {});
/// The running products along `axis`.
FRIT_API Tensor cumprod(const Tensor& x, std::int64_t axis, const CumulativeOptions& options = {});
/// The largest element so far along `axis`, and its position. Of equal ones the latest counts, and NaN wins.
FRIT_API ValuesAndIndices cummax(const Tensor& x, std::int64_t axis);
/// The smallest element so far, likewise.
FRIT_API ValuesAndIndices cummin(const Tensor& x, std::int64_t axis);
/// log(cumsum(exp(x))), without overflow on the way.
FRIT_API Tensor logcumsumexp(const Tensor& x, std::int64_t axis);
/// The differences of neighbours along `axis`, taken `order` times.
FRIT_API Tensor diff(const Tensor& x, std::int64_t axis = -1, std::int64_t order = 1);
/// log(sum(exp(x))), without overflow on the way.
FRIT_API Tensor logsumexp(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// How many elements are not zero.
FRIT_API Tensor count_nonzero(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// The mean. Integers and bool give float32.
FRIT_API Tensor mean(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// The variance.
FRIT_API Tensor var(const Tensor& x, const Axes& axes = {}, const VarianceOptions& options = {});
/// The standard deviation; `std` in Python.
FRIT_API Tensor stddev(const Tensor& x, const Axes& axes = {}, const VarianceOptions& options = {});
/// The largest element, or NaN if there is one. Ties share the gradient evenly.
FRIT_API Tensor max(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// The smallest element, or NaN if there is one. Ties share the gradient evenly.
FRIT_API Tensor min(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// Whether any element is non-zero.
FRIT_API Tensor any(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// Whether every element is non-zero.
FRIT_API Tensor all(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// The position of the first NaN, or else of the first maximum; without an axis, in the flattened tensor.
FRIT_API Tensor argmax(const Tensor& x, std::optional<std::int64_t> axis = {}, const ReduceOptions& options = {});
/// The position of the first NaN, or else of the first minimum; without an axis, in the flattened tensor.
FRIT_API Tensor argmin(const Tensor& x, std::optional<std::int64_t> axis = {}, const ReduceOptions& options = {});

}  // namespace frit
