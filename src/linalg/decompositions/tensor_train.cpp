// Oseledets' TT-SVD. The squares of the errors of its cuts add up, so each cut gets an equal share.
#include <algorithm>
#include <cmath>

#include "linalg/decompositions/modes.hpp"

namespace frit::linalg {
namespace {

// How many singular values the neediest matrix keeps, so that the squares of the others sum to at most `allowed`.
std::int64_t rank_within(const Tensor& values, const Tensor& allowed) {
  const Tensor tails = cumsum(square(flip(values.detach(), -1)), -1);
  return std::max<std::int64_t>(max(count_nonzero(tails > expand_dims(allowed, -1), -1)).item<std::int64_t>(), 1);
}

}  // namespace

TensorTrain tensor_train(const Tensor& x, const TensorTrainOptions& options) {
  const Autocast exact(std::nullopt);
  if (std::isnan(options.tolerance) || options.tolerance < 0)
    fail<ValueError>("tensor_train: the tolerance must be 0 or more, not ", options.tolerance);
  if (std::ranges::any_of(options.max_ranks, [](std::int64_t limit) { return limit < 1; }))
    fail<ValueError>("tensor_train: the ranks must be positive, not ", options.max_ranks);
  const Modes modes("tensor_train", x, options.batch_axes);
  const std::int64_t cuts = modes.count() - 1;
  const Shape limits = modes.ranks(options.max_ranks.empty() ? Shape{INT64_MAX} : options.max_ranks, cuts);
  const bool adapts = options.tolerance > 0 && cuts > 0 && modes.x.numel() > 0;
  const Tensor allowed = adapts ? square(modes.norm_of(modes.x) * options.tolerance) / cuts : Tensor();

  TensorTrain train;
  Tensor rest = modes.x;
  std::int64_t before = 1;
  for (std::int64_t mode = 0; mode < cuts; ++mode) {
    const std::int64_t columns = numel(Shape(modes.sizes.begin() + mode + 1, modes.sizes.end()));
    const Tensor matrix = reshape(rest, modes.shape({before * modes.sizes[mode], columns}));
    const Svd parts = svd(matrix, {.full_matrices = false});
    const std::int64_t rank = std::min(limits[mode], adapts ? rank_within(parts.s, allowed) : parts.s.size(-1));
    const Tensor basis = leading_vectors(matrix, parts, rank);
    train.cores.push_back(reshape(basis, modes.shape({before, modes.sizes[mode], rank})));
    rest = matmul(adjoint(basis), matrix);
    before = rank;
  }
  train.cores.push_back(modes.unscaled(reshape(rest, modes.shape({before, modes.sizes[cuts], 1}))));
  return train;
}

}  // namespace frit::linalg
