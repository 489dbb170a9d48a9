#pragma once

#include <string>

#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "ops/recording/nan_check.hpp"

// Sums over vectors, as zero-rank tensors on their device.
namespace frit::sparse::solvers {

// The real part of `vecdot(a, b)`.
Tensor real_dot(const Tensor& a, const Tensor& b);

inline Tensor squared_length(const Tensor& x) { return real_dot(x, x); }

// The Euclidean length of a vector or of each column, without overflow or underflow on the way.
Tensor length(const Tensor& x);

// Reads a real number.
double number(const Tensor& x);

// Three digits, for messages.
std::string rounded(double value);

// While one lives, operations are off the tape and keep their dtype, and may make NaN that is then discarded.
class PlainArithmetic {
  NoGrad off_the_tape_;
  Autocast in_full_{std::nullopt};
  ops::Blame unchecked_{ops::Blame::Role::Nobody};
};

}  // namespace frit::sparse::solvers
