#pragma once

#include "linalg/routines.hpp"

// Differentiable solves that leave the checks to their callers.
namespace frit::linalg::factoring {

// Solves `t @ x = b` with one triangle of `t`.
Tensor substitute(const Tensor& t, const Tensor& b, bool lower, bool unit_diagonal = false);
// Solves `x @ t = b`.
Tensor substitute_from_right(const Tensor& t, const Tensor& b, bool lower, bool unit_diagonal = false);

// The lower Cholesky factor, from the lower triangle.
Tensor lower_cholesky(const Tensor& a, Checks& checks, std::string_view subject = "the matrix");

// Solves `a @ x = b`.
Tensor general_solve(const Tensor& a, const Tensor& b);

struct Inverse {
  Tensor value, is_singular;
};
Inverse inverse_of(const Tensor& a);

}  // namespace frit::linalg::factoring
