// Decides on which side of a singularity an eigenvalue lies, where rounding has blurred that.
#include <cmath>

#include "linalg/functions/triangular.hpp"

namespace frit::linalg::host {
namespace {

// Whether rounding could make `point` an eigenvalue. It solves for a right-hand side that makes the solution grow.
bool may_be_eigenvalue(const Form& form, Complex point) {
  const Square& t = form.t;
  std::vector<Complex> x(static_cast<std::size_t>(t.size()));
  for (Int i = t.size() - 1; i >= 0; --i) {
    Complex sum = 0;
    for (Int j = i + 1; j < t.size(); ++j) sum -= times(t(i, j), x[j]);
    sum += form.noise * (sum == 0.0 ? 1 : sum / std::abs(sum));
    if (std::abs(sum) >= std::abs(t(i, i) - point)) return true;
    x[i] = sum / (t(i, i) - point);
  }
  return false;
}

// Moves the eigenvalues up to `limit` in magnitude to the end, and returns their block.
Square move_small_last(Form& form, double limit) {
  const Int n = form.t.size();
  Int first = n;
  for (Int i = n - 1; i >= 0; --i) {
    if (std::abs(form.t(i, i)) > limit) continue;
    --first;
    for (Int k = i; k < first; ++k) form.swap(k);
  }
  return form.t.block(first, first, n - first);
}

// Positive eigenvalues that outweigh their coupling do no harm, and in a graded matrix they are accurate.
bool is_harmless(const Square& small) {
  for (Int i = 0; i < small.size(); ++i) {
    if (small(i, i).real() <= 0) return false;
    for (Int j = 0; j < i; ++j) {
      if (std::abs(small(j, i)) > small(i, i).real() + small(j, j).real()) return false;
    }
  }
  return true;
}

}  // namespace

// Rounding scatters a defective eigenvalue over a ring, which the branch cut must not divide.
bool mark_negative(Form& form) {
  constexpr double widest_slope = 0.25;
  bool found = false;
  for (Int i = 0; i < form.t.size(); ++i) {
    const double x = form.t(i, i).real();
    const double y = form.t(i, i).imag();
    if (x >= 0 || y > 0 || y < widest_slope * x) continue;
    if (y != 0 && (form.noise == 0 || !may_be_eigenvalue(form, x) || !may_be_eigenvalue(form, {x, y / 2}))) continue;
    form.past_cut[i] = std::signbit(y) ? 1 : 0;
    found = true;
  }
  return found;
}

void isolate_zeros(Form& form) {
  for (const double limit : {form.noise, 0.0}) {
    Form moved = form;
    const Square small = move_small_last(moved, limit);
    if (is_harmless(small)) return;
    if (small.coupling() > form.rounding()) continue;
    moved.zeros = small.size();
    const Int first = form.t.size() - moved.zeros;
    moved.t.set_block(first, first, Square(moved.zeros));
    form = std::move(moved);
    return;
  }
  throw Undefined{"is singular, and its eigenvalue zero is defective"};
}

void require_regular(const Form& form) {
  for (Int i = 0; i < form.t.size(); ++i) {
    if (form.t(i, i) == 0.0) throw Undefined{"is singular"};
  }
}

void require_off_imaginary_axis(const Form& form) {
  for (Int i = 0; i < form.t.size(); ++i) {
    const Complex value = form.t(i, i);
    if (std::abs(value.real()) <= form.noise)
      throw Undefined{"has an eigenvalue on the imaginary axis, within rounding"};
  }
}

}  // namespace frit::linalg::host
