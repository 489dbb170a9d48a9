// The routines whose failures a front end reports in its own way.
#include "frit/detail/front_end.hpp"

#include "frit/ops.hpp"
#include "linalg/routines.hpp"

namespace frit::detail {

using namespace linalg::factoring;

std::array<Tensor, 2> unchecked_lu(const Tensor& a) {
  const auto [lu, pivots] = run_lu(matrices("lu_factor", a));
  return {lu, pivots};
}

Tensor pivoted_rows(const Tensor& pivots, std::int64_t rows) { return run_row_order(pivots, rows, false); }

std::array<Tensor, 2> unchecked_cholesky(const Tensor& a) {
  const auto [factor, info] = run_cholesky(square_matrices("cholesky", a));
  if (a.size(-1) == 0) return {factor, info};
  // Some routines let a NaN through, or name a later pivot than the first bad one.
  const Tensor is_spoilt = logical_not(real(diagonal(factor)) > 0);
  const Tensor first = argmax(is_spoilt.to(int32), -1) + 1;
  return {factor, where(any(is_spoilt, -1) & ((info == 0) | (first < info)), first, info).to(int32)};
}

}  // namespace frit::detail
