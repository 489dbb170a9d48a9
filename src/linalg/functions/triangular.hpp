#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "linalg/functions/square.hpp"

// Functions of triangular matrices.
namespace frit::linalg::host {

// Thrown where a function is not defined. The caller knows which matrix it is about.
struct Undefined {
  std::string fault;  // It continues "the matrix ...".
};

// Sets `past_cut`, and tells whether any eigenvalue counts as negative.
bool mark_negative(Form& form);
// Moves the eigenvalues that count as zero to the end, and sets `zeros`.
void isolate_zeros(Form& form);
void require_regular(const Form& form);
void require_off_imaginary_axis(const Form& form);

Square logarithm(const Form& form);
// For a `power` that is not a whole number.
Square fractional_power(const Form& form, double power);
Square sign(const Form& form);

using Sampler = std::function<std::vector<Complex>(const std::vector<Complex>& points)>;

// It reorders `form`.
Square any_function(Form& form, const Sampler& function);

// A function's value, and the size of each element's error.
struct Estimate {
  Square value;
  Square error;
};
// The function's Taylor series about the middle of the eigenvalues, where it has the `values`. There is none if it does
// not converge to within `error_limit`.
std::optional<Estimate> taylor_series(const Square& t, std::span<const Complex> values, const Sampler& function,
                                      double error_limit);

}  // namespace frit::linalg::host
