#include "sparse/solvers/invariant_subspace.hpp"

#include <algorithm>

#include "ops/recording/axes.hpp"

namespace frit::sparse::solvers {
namespace {

// A complex Schur form, row-major.
struct SchurForm {
  // Exchanges the eigenvalues i and i + 1, by the rotation whose first column is the second one's eigenvector.
  void exchange(std::int64_t i) {
    Complex a = t[i * size + i + 1];
    Complex b = t[(i + 1) * size + i + 1] - t[i * size + i];
    const double length = std::hypot(std::abs(a), std::abs(b));
    if (length == 0) return;
    a /= length;
    b /= length;
    const auto rotate = [](Complex& x, Complex& y, Complex c, Complex s) {
      const Complex first = c * x + s * y;
      y = std::conj(c) * y - std::conj(s) * x;
      x = first;
    };
    for (std::int64_t j = 0; j < size; ++j) rotate(t[i * size + j], t[(i + 1) * size + j], std::conj(a), std::conj(b));
    for (std::int64_t j = 0; j < size; ++j) {
      rotate(t[j * size + i], t[j * size + i + 1], a, b);
      rotate(z[j * size + i], z[j * size + i + 1], a, b);
    }
  }

  std::int64_t size;
  Coefficients t;
  Coefficients z;
};

std::vector<bool> choose(const Coefficients& values, const Search& search, std::int64_t count, bool with_partners) {
  std::vector<bool> chosen(values.size());
  for (const std::int64_t i : search.ranking(values)) {
    if (std::ranges::count(chosen, true) >= count) break;
    if (chosen[i]) continue;
    std::int64_t partner = i;
    const auto gap = [&](std::int64_t j) { return std::abs(values[j] - std::conj(values[i])); };
    for (std::int64_t j = 0; with_partners && j < std::ssize(values); ++j) {
      if (!chosen[j] && gap(j) < gap(partner)) partner = j;
    }
    chosen[i] = chosen[partner] = true;
  }
  return chosen;
}

}  // namespace

Tensor invariant_subspace(const Tensor& h, const Search& search, std::int64_t count) {
  const bool is_real = !is_complex(h.dtype());
  const linalg::Schur schur = linalg::schur(h.to(complex128));
  SchurForm form{h.size(0), schur.t.to_vector<Complex>(), schur.z.to_vector<Complex>()};
  const std::vector<bool> chosen = choose(frit::diagonal(schur.t).to_vector<Complex>(), search, count, is_real);
  std::int64_t kept = 0;
  for (std::int64_t i = 0; i < form.size; ++i) {
    if (!chosen[i]) continue;
    for (std::int64_t j = i; j > kept; --j) form.exchange(j - 1);
    ++kept;
  }
  const Indices leading{Slice{}, Slice{0, kept}};
  Tensor columns = on_host(form.z, h.shape(), complex128)[leading];
  if (!is_real) return columns;
  // The subspace is its own conjugate, so the parts of its vectors span it too.
  return linalg::svd(concat({real(columns), imag(columns)}, 1), {.full_matrices = false}).u[leading];
}

}  // namespace frit::sparse::solvers
