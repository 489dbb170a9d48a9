#include <algorithm>

#include "linalg/decompositions/modes.hpp"

namespace frit::linalg {
namespace {

Tensors first_factors(const Modes& modes, const Shape& given) {
  const Shape ranks = given.empty() ? Shape() : modes.ranks(given, modes.count());
  Tensors factors;
  for (std::int64_t mode = 0; mode < modes.count(); ++mode) {
    const Tensor matrix = modes.unfolded(modes.x, mode);
    const std::int64_t rank = given.empty() ? std::min(matrix.size(-2), matrix.size(-1)) : ranks[mode];
    if (rank < 0 || rank > modes.sizes[mode])
      fail<ValueError>(modes.op, ": the ranks ", ranks, " are not between 0 and the sizes ", modes.sizes);
    factors.push_back(leading_vectors(matrix, rank));
  }
  return factors;
}

// Projects the modes from `first` on, and starts at the end, where nothing has to be transposed.
Tensor projected(const Modes& modes, Tensor x, const Tensors& factors, std::int64_t first) {
  for (std::int64_t mode = modes.count() - 1; mode >= first; --mode)
    x = mode_product(x, adjoint(factors[mode]), modes.axis(mode));
  return x;
}

}  // namespace

Tucker hosvd(const Tensor& x, const Shape& ranks, const HosvdOptions& options) {
  const Autocast exact(std::nullopt);
  const Modes modes("hosvd", x, options.batch_axes);
  const Tensors factors = first_factors(modes, ranks);
  return {modes.unscaled(projected(modes, modes.x, factors, 0)), factors};
}

Tucker tucker(const Tensor& x, const Shape& ranks, const TuckerOptions& options) {
  const Autocast exact(std::nullopt);
  const Modes modes("tucker", x, options.batch_axes);
  Tucker parts{{}, first_factors(modes, ranks)};
  parts.fit = modes.iterate(options.max_iterations, options.tolerance, [&] {
    parts.core = modes.x;
    for (std::int64_t mode = 0; mode < modes.count(); ++mode) {
      Tensor& factor = parts.factors[mode];
      const Tensor others = projected(modes, parts.core, parts.factors, mode + 1);
      factor = leading_vectors(modes.unfolded(others, mode), factor.size(-1));
      parts.core = mode_product(parts.core, adjoint(factor), modes.axis(mode));
    }
    return reconstruct(parts);
  });
  parts.core = modes.unscaled(parts.core);
  return parts;
}

}  // namespace frit::linalg
