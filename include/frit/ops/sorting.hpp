#pragma once

#include "frit/tensor.hpp"

// Equal elements keep their order. NaN counts as the largest number, and complex numbers go by real part first.
namespace frit {

struct SortOptions {
  bool descending = false;
};
/// The elements in order along `axis`.
FRIT_API Tensor sort(const Tensor& x, std::int64_t axis = -1, const SortOptions& options = {});
/// The positions that sort `x` along `axis`.
FRIT_API Tensor argsort(const Tensor& x, std::int64_t axis = -1, const SortOptions& options = {});

/// Both, from one sort.
FRIT_API ValuesAndIndices sort_with_indices(const Tensor& x, std::int64_t axis = -1, const SortOptions& options = {});

struct TopkOptions {
  bool largest = true;
};
/// The `k` largest or smallest elements along `axis`, the best first, and their positions.
FRIT_API ValuesAndIndices topk(const Tensor& x, std::int64_t k, std::int64_t axis = -1,
                               const TopkOptions& options = {});

struct SearchOptions {
  bool right = false;  ///< A value goes after its equals, not before them.
};
/// Where `values` would go in the ascending vector `sorted`, or each row of them in its own row of `sorted`.
FRIT_API Tensor searchsorted(const Tensor& sorted, const Operand& values, const SearchOptions& options = {});

/// Only the parts that are kept are ever computed.
struct Unique {
  Tensor values;           ///< In order. Every NaN is a value of its own.
  Tensor indices;          ///< Where each first occurs, in row-major order.
  Tensor inverse_indices;  ///< For each element, the position of its value.
  Tensor counts;
};
/// The distinct elements. This evaluates `x`.
FRIT_API Unique unique(const Tensor& x);

/// Whether each element of `x` occurs in `candidates`.
FRIT_API Tensor isin(const Operand& x, const Operand& candidates);

}  // namespace frit
