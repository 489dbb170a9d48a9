// The algorithms are those of Higham's "Functions of Matrices", and for powers of Higham and Lin. None of them divides
// by a difference of eigenvalues that may be close.
#include "linalg/functions/triangular.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace frit::linalg::host {
namespace {

Complex log_of_eigenvalue(const Form& form, Int i) {
  return std::log(form.t(i, i)) + Complex(0, form.past_cut[i] != 0 ? 2 * std::numbers::pi : 0);
}

Complex power_of_eigenvalue(const Form& form, Int i, double power) {
  return std::polar(std::pow(std::abs(form.t(i, i)), power), power * log_of_eigenvalue(form, i).imag());
}

Complex exp_less_one(Complex z) {
  const double half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

// Each row follows from those below it. The last `zeros` are zero.
Square square_root(Square u, std::span<const char> negated = {}, Int zeros = 0) {
  const Int n = u.size();
  for (Int i = n - zeros - 1; i >= 0; --i) {
    u(i, i) = std::sqrt(u(i, i));
    if (!negated.empty() && negated[i] != 0) u(i, i) = -u(i, i);
    for (Int j = i + 1; j < n; ++j) {
      u(i, j) /= u(i, i) + u(j, j);
      add_row(u.row(i), -u(i, j), u.row(j), j + 1, n);
    }
  }
  return u;
}

// The matrix's root of order 2^count, less the identity: small enough for Pade approximants of degree 7.
struct SmallRoot {
  SmallRoot(const Form& form, Int size) {
    constexpr double reach = 0.25;
    std::vector<Complex> logs(static_cast<std::size_t>(size));
    for (Int i = 0; i < size; ++i) logs[i] = log_of_eigenvalue(form, i);
    Square root = square_root(form.t.block(0, 0, size), form.past_cut);
    for (;; root = square_root(std::move(root)), ++count) {
      offset = root;
      for (Int i = 0; i < size; ++i) offset(i, i) = exp_less_one(logs[i] * std::ldexp(1.0, -count));
      const double norm = offset.norm();
      if (!std::isfinite(norm)) throw Undefined{"is too close to a singular one: its roots overflow"};
      if (norm <= reach) return;
    }
  }

  Square offset;
  int count = 1;
};

// (1 + x)^power for a power between -1 and 1, as a continued fraction from its far end.
Square power_near_identity(const Square& x, double power) {
  Square tail(x.size());
  for (int term = 14; term >= 2; --term) {
    const int j = term / 2;
    const double weight = term % 2 == 0 ? (j - power) / (4 * j - 2) : (j + power) / (4 * j + 2);
    tail = solved(tail.plus_identity(), x.scaled(weight));
  }
  return solved(tail.plus_identity(), x.scaled(power)).plus_identity();
}

// The power of the block before the zeros.
Square regular_power(const Form& form, double power) {
  const Int n = form.t.size() - form.zeros;
  const double whole = std::trunc(power);
  const SmallRoot root(form, n);
  Square result = power_near_identity(root.offset, power - whole);
  const auto set_diagonal = [&](double reached) {
    for (Int i = 0; i < n; ++i) result(i, i) = power_of_eigenvalue(form, i, reached);
  };
  for (int left = root.count; left > 0; --left) {
    set_diagonal(std::ldexp(power - whole, -left));
    result = product(result, result);
  }
  if (whole != 0) result = product(whole_power(form.t.block(0, 0, n), static_cast<Int>(whole)), result);
  set_diagonal(power);
  return result;
}

}  // namespace

// log(1 + x) is the integral of x / (1 + s x) over s in [0, 1], and Gauss-Legendre quadrature is its Pade approximant.
Square logarithm(const Form& form) {
  constexpr std::array nodes{0.0, 0.4058451513773971669, 0.7415311855993944399, 0.9491079123427585245};
  constexpr std::array weights{0.4179591836734693878, 0.3818300505051189450, 0.2797053914892766679,
                               0.1294849661688696933};
  const Int n = form.t.size();
  const SmallRoot root(form, n);
  Square result(n);
  for (int k = -3; k <= 3; ++k) {
    const double node = (1 + std::copysign(nodes[std::abs(k)], k)) / 2;
    result.add(std::ldexp(weights[std::abs(k)], root.count - 1),
               solved(root.offset.scaled(node).plus_identity(), root.offset));
  }
  for (Int i = 0; i < n; ++i) result(i, i) = log_of_eigenvalue(form, i);
  return result;
}

Square fractional_power(const Form& form, double power) {
  if (power == 0.5) return square_root(form.t, form.past_cut, form.zeros);
  if (form.zeros == 0) return regular_power(form, power);
  const Int n = form.t.size();
  const Int regular = n - form.zeros;
  const Square lower = regular_power(form, power - 1);
  Square result(n);
  result.set_block(0, 0, regular_power(form, power));
  for (Int i = 0; i < regular; ++i) {
    for (Int k = i; k < regular; ++k) add_row(result.row(i), lower(i, k), form.t.row(k), regular, n);
  }
  return result;
}

// Between equal signs an element follows from u u = 1, and between opposite ones from u t = t u.
Square sign(const Form& form) {
  const Square& t = form.t;
  const Int n = t.size();
  Square u(n);
  std::vector<Complex> squared(static_cast<std::size_t>(n));
  for (Int i = n - 1; i >= 0; --i) {
    const double own = std::copysign(1.0, t(i, i).real());
    std::ranges::fill(squared, 0);
    for (Int k = i + 1; k < n; ++k) add_row(u.row(i), t(i, k), u.row(k), k, n);
    add_row(u.row(i), -own, t.row(i), i + 1, n);
    u(i, i) = own;
    for (Int j = i + 1; j < n; ++j) {
      u(i, j) = u(j, j) == own ? -0.5 * own * squared[j] : u(i, j) / (t(j, j) - t(i, i));
      add_row(squared.data(), u(i, j), u.row(j), j + 1, n);
      add_row(u.row(i), -u(i, j), t.row(j), j + 1, n);
    }
  }
  return u;
}

}  // namespace frit::linalg::host
