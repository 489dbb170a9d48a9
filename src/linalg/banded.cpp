#include "linalg/routines.hpp"
#include "ops/recording/routine.hpp"

namespace frit::linalg {

using autograd::Backward;
using namespace factoring;

namespace {

// For each place in the bands, the matrix's row. In the corners, it is outside the matrix.
Tensor row_numbers(Bandwidth width, const Tensor& bands) {
  const TensorOptions options = ops::beside(bands, int64);
  return as_column(arange(-width.upper, width.lower + 1, 1, options)) + arange(bands.size(-1), options);
}

Tensor without_corners(Bandwidth width, const Tensor& bands) {
  const Tensor rows = row_numbers(width, bands);
  return where((rows >= 0) & (rows < bands.size(-1)), bands, 0);
}

Tensor nearest_rows(Bandwidth width, const Tensor& bands) {
  return clip(row_numbers(width, bands), 0, std::max<std::int64_t>(bands.size(-1) - 1, 0));
}

Outcome solve_bands(Bandwidth width, const Tensor& bands, const Tensor& b);

Tensor banded_gradient(Bandwidth width, const Backward& backward) {
  const Tensor& bands = backward.saved[0];
  if (backward.memo.empty()) {
    const Bandwidth mirrored{width.upper, width.lower};
    const Tensor turned =
        take_along_axis(flip(conj(bands), -2), spread(nearest_rows(mirrored, bands), batch_of(bands)));
    backward.memo = {solve_bands(mirrored, turned, backward.grad).value};
  }
  if (backward.input == 1) return backward.memo[0];
  const Tensor shifted = take(backward.memo[0], nearest_rows(width, bands), -2);
  return -without_corners(width, sum(shifted * expand_dims(conj(backward.saved[1]), -3), -1));
}

Outcome solve_bands(Bandwidth width, const Tensor& bands, const Tensor& b) {
  ops::count_cpu_fallback("solve_banded", b.device());
  const Shape batch = common_batch("solve_banded", bands, b);
  const Outcome found =
      run_banded(width, spread(bands.detach().to(Device()), batch), spread(b.detach().to(Device()), batch));
  const Tensor x = found.value.to(b.device());
  return {autograd::differentiable("solve_banded", x, {bands, b}, {bands, x},
                                   [width](const Backward& backward) { return banded_gradient(width, backward); }),
          found.info.to(b.device())};
}

}  // namespace

Tensor solve_banded(Bandwidth width, const Tensor& bands, const Tensor& b, const CheckOptions& options) {
  const System system("solve_banded", bands, b, matrices("solve_banded", bands).size(-1));
  if (width.lower < 0 || width.upper < 0)
    fail<ValueError>("solve_banded: the bandwidths ", width.lower, " and ", width.upper, " must not be negative");
  if (bands.size(-2) - 1 - width.lower != width.upper) {
    fail<ShapeError>("solve_banded: ", width.lower, " diagonals below the main one and ", width.upper,
                     " above need a row each, and it one more, not shape ", bands.shape());
  }
  Checks checks("solve_banded", options.check);
  checks.expect_finite(without_corners(width, system.a.detach()));
  const auto [x, info] = solve_bands(width, system.a, system.b);
  checks.add(info != 0, "is singular");
  checks.expect_finite_right_side(system.b);
  return system.shaped(checks.settled(x));
}

}  // namespace frit::linalg
