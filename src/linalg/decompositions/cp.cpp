#include <algorithm>

#include "frit/distributions.hpp"
#include "linalg/decompositions/modes.hpp"

namespace frit::linalg {
namespace {

// Scales the columns to length 1, and returns their lengths. Zeros stay.
Tensor normalize(Tensor& factor) {
  const Tensor squares = sum(factoring::squared_magnitude(factor), -2);
  const Tensor lengths = sqrt(where(squares > 0, squares, 1));
  factor = factor / expand_dims(lengths, -2);
  return where(squares > 0, lengths, 0);
}

Tensors first_factors(const Modes& modes, std::int64_t rank, const CpOptions& options) {
  if (!options.initial.empty() && std::ssize(options.initial) != modes.count())
    fail<ShapeError>("cp: needs an initial factor for each of ", modes.count(), " modes, not ", options.initial.size());
  for (const Tensor& factor : options.initial)
    factoring::raise_where("cp", any(~isfinite(factor)), factoring::not_finite, "an initial factor");
  const random::Generator generator(options.seed);
  Tensors factors;
  for (std::int64_t mode = 0; mode < modes.count(); ++mode) {
    const std::int64_t size = modes.sizes[mode];
    Tensor factor;
    if (options.initial.empty()) {
      // The first sweep replaces the first factor before it reads it.
      const std::int64_t known = mode == 0 || size == 0 ? 0 : std::min({rank, size, numel(modes.sizes) / size});
      const Tensor drawn =
          random::uniform(-1, 1, {Shape{size, rank - known}, float32, modes.x.device(), generator}).to(modes.x.dtype());
      factor = broadcast_to(drawn, modes.shape(drawn.shape()));
      if (known > 0) factor = concat({leading_vectors(modes.unfolded(modes.x, mode), known), factor}, -1);
    } else {
      factor = options.initial[mode];
      if (ops::node_of(factor, "cp")->shape != modes.shape({size, rank}))
        fail<ShapeError>("cp: initial factor ", mode, " needs shape ", modes.shape({size, rank}), ", not ",
                         factor.shape());
      if (is_complex(factor.dtype()) && !is_complex(modes.x.dtype()))
        fail<DTypeError>("cp: a real tensor needs real initial factors");
      factor = factor.to(modes.x.dtype());
    }
    normalize(factor);
    factors.push_back(factor);
  }
  return factors;
}

// The unfolding times the conjugate Khatri-Rao product of the other factors. The modes before and after `mode` are
// contracted separately, the larger side first, so that the tensor is not transposed and that product is not formed.
Tensor contracted(const Modes& modes, const Tensors& factors, std::int64_t mode) {
  const std::int64_t rank = factors[0].size(-1);
  const std::int64_t size = modes.sizes[mode];
  Tensor before = ones({1, rank}, ops::beside(modes.x, modes.x.dtype()));
  Tensor after = before;
  for (std::int64_t other = 0; other < modes.count(); ++other) {
    Tensor& side = other < mode ? before : after;
    if (other != mode) side = khatri_rao(side, conj(factors[other]));
  }
  const std::int64_t outer = before.size(-2);
  const std::int64_t inner = after.size(-2);
  if (inner >= outer) {
    const Tensor partial = matmul(reshape(modes.x, modes.shape({outer * size, inner})), after);
    return sum(reshape(partial, modes.shape({outer, size, rank})) * expand_dims(before, -2), -3);
  }
  const Tensor partial = matmul(transpose(reshape(modes.x, modes.shape({outer, size * inner}))), before);
  return sum(reshape(partial, modes.shape({size, inner, rank})) * expand_dims(after, -3), -2);
}

// The least-squares factor for `mode`. The pseudo-inverse copes with a rank that is higher than the tensor's.
Tensor best_factor(const Modes& modes, const Tensors& factors, std::int64_t mode) {
  const std::int64_t rank = factors[0].size(-1);
  Tensor gram = ones({rank, rank}, ops::beside(modes.x, modes.x.dtype()));
  for (std::int64_t other = 0; other < modes.count(); ++other) {
    if (other != mode) gram = gram * matmul(transpose(factors[other]), conj(factors[other]));
  }
  return matmul(contracted(modes, factors, mode), pinv(gram, {.check = false}));
}

}  // namespace

Cp cp(const Tensor& x, std::int64_t rank, const CpOptions& options) {
  const Autocast exact(std::nullopt);
  if (rank < 1) fail<ValueError>("cp: the rank must be positive, not ", rank);
  const Modes modes("cp", x, options.batch_axes);
  Cp parts{{}, first_factors(modes, rank, options)};
  parts.fit = modes.iterate(options.max_iterations, options.tolerance, [&] {
    for (std::int64_t mode = 0; mode < modes.count(); ++mode) {
      parts.factors[mode] = best_factor(modes, parts.factors, mode);
      parts.weights = normalize(parts.factors[mode]);
    }
    return reconstruct(parts);
  });
  const ValuesAndIndices sorted = sort_with_indices(parts.weights, -1, {.descending = true});
  parts.weights = modes.unscaled(sorted.values);
  for (Tensor& factor : parts.factors) factor = take_along_axis(factor, expand_dims(sorted.indices, -2), -1);
  return parts;
}

}  // namespace frit::linalg
