#pragma once

#include "sparse/solvers/restarts.hpp"

namespace frit::sparse::solvers {

// Orthonormal columns that span the invariant subspace of the CPU matrix `h` for its `count` most wanted eigenvalues.
// For a real matrix they are real, and there is one more if that completes a conjugate pair.
Tensor invariant_subspace(const Tensor& h, const Search& search, std::int64_t count);

}  // namespace frit::sparse::solvers
