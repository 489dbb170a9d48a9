// Factorizations and solves. Only the iterative ones wait for the device, as with PyTorch's CUDA.
#include <frit/linalg.hpp>
#include <frit/matrix_functions.hpp>

#include "table.hpp"

namespace frit::aten {
namespace {

using linalg::adjoint;
using linalg::Transpose;

Tensor matrices(const Tensor& a) {
  require(a.ndim() >= 2 && kind_of(a.dtype()) >= 2 && accumulated(a.dtype()) == a.dtype());
  return a;
}

Tensor squares(const Tensor& a) {
  require(matrices(a).size(-1) == a.size(-2));
  return a;
}

Tensor right_side(const Tensor& b, const Tensor& a) {
  require(b.ndim() >= 2 && b.dtype() == a.dtype());
  return b;
}

Tensor nothing(DType dtype, const Tensor& beside) { return zeros({0}, {dtype, beside.device()}); }

// If a failure is to be raised, PyTorch's CPU words it.
Tensor checked(const Tensor& info, bool raises) {
  require(!raises || !any(info != 0).item<bool>());
  return info;
}

// ATen's pivots count from 1.
struct Factors {
  static Factors of(const Tensor& a) {
    const auto [lu, pivots] = detail::unchecked_lu(a);
    return {lu, pivots};
  }
  // Autograd expects a determinant to have factored the matrix that lies in column-major order.
  static Factors for_determinant(const Handle& a) {
    const Tensor matrix = squares(a.read());
    return of(a.is_contiguous() && !is_complex(a.dtype) ? transpose(matrix) : matrix);
  }

  // The position of the first pivot that is zero, from 1.
  [[nodiscard]] Tensor info() const {
    const Tensor is_zero = diagonal(lu) == 0;
    if (is_zero.size(-1) == 0) return sum(is_zero, -1, {.dtype = int32});
    return where(any(is_zero, -1), argmax(is_zero.to(int32), -1) + 1, 0).to(int32);
  }
  [[nodiscard]] Tensor parity() const {
    const Tensor swaps = sum(pivots != arange(1, pivots.size(-1) + 1, 1, {int32, pivots.device()}), -1);
    return (1 - 2 * (swaps & 1)).to(lu.dtype());
  }
  [[nodiscard]] Tensor solve(const Tensor& b, bool is_left = true, bool is_adjoint = false) const {
    if (!is_left) return adjoint(solve(adjoint(b), true, !is_adjoint));
    return linalg::lu_solve({lu, pivots - 1}, b, {is_adjoint ? Transpose::Conjugate : Transpose::None, false});
  }
  [[nodiscard]] Tensors unpacked() const {
    const Int rows = lu.size(-2);
    const Int count = std::min(rows, lu.size(-1));
    const Tensor places = expand_dims(arange(rows, {.device = lu.device()}), -1);
    return {(places == expand_dims(detail::pivoted_rows(pivots, rows), -2)).to(lu.dtype()),
            tril(lu[{ellipsis, Slice{0, count}}], -1) + eye(rows, count, {lu.dtype(), lu.device()}),
            triu(lu[{ellipsis, Slice{0, count}, Slice{}}])};
  }

  Tensor lu, pivots;
};

// A right-hand side with the matrices' batch and one more axis holds vectors.
bool holds_vectors(const Tensor& b, const Tensor& a) {
  return b.ndim() == 1 || std::equal(b.shape().begin(), b.shape().end(), a.shape().begin(), a.shape().end() - 1);
}

void add_lu(Table& table) {
  table.add("linalg_lu_factor_ex", [](const Tensor& a, bool pivots, bool raises) {
    require(pivots);
    const Factors factors = Factors::of(matrices(a));
    return Tensors{factors.lu, factors.pivots, checked(factors.info(), raises)};
  });
  table.add("linalg_lu", [](const Tensor& a, bool pivots) {
    require(pivots);
    return Factors::of(matrices(a)).unpacked();
  });
  table.add("lu_unpack", [](const Tensor& lu, const Tensor& pivots, bool wants_factors, bool wants_permutation) {
    if (!wants_permutation && !wants_factors) return Tensors(3, nothing(lu.dtype(), lu));
    require(lu.ndim() >= 2 &&
            (!wants_permutation || (pivots.dtype() == int32 && pivots.shape() == diagonal(lu).shape())));
    Tensors parts = Factors{lu, wants_permutation ? pivots : ones_like(diagonal(lu), {int32})}.unpacked();
    if (!wants_permutation) parts[0] = nothing(lu.dtype(), lu);
    if (!wants_factors) parts[1] = parts[2] = nothing(lu.dtype(), lu);
    return parts;
  });
  table.add("linalg_lu_solve",
            [](const Tensor& lu, const Tensor& pivots, const Tensor& b, bool is_left, bool is_adjoint) {
              require(pivots.dtype() == int32);
              return Factors{squares(lu), pivots}.solve(right_side(b, lu), is_left, is_adjoint);
            });
  table.add("_linalg_solve_ex", [](const Tensor& a, const Tensor& b, bool is_left, bool raises) {
    const Factors factors = Factors::of(squares(a));
    const bool has_vectors = holds_vectors(b, a);
    require(is_left || !has_vectors);
    const Tensor x = factors.solve(right_side(has_vectors ? expand_dims(b, -1) : b, a), is_left);
    return Tensors{has_vectors ? squeeze(x, -1) : x, factors.lu, factors.pivots, checked(factors.info(), raises)};
  });
  table.add("linalg_inv_ex", [](const Tensor& a, bool raises) {
    const Factors factors = Factors::of(squares(a));
    return Tensors{factors.solve(eye(a.size(-1), {a.dtype(), a.device()})), checked(factors.info(), raises)};
  });
  table.add("_linalg_det", [](const Handle& a) {
    const Factors factors = Factors::for_determinant(a);
    return Tensors{prod(diagonal(factors.lu), -1) * factors.parity(), factors.lu, factors.pivots};
  });
  table.add("_linalg_slogdet", [](const Handle& a) {
    const Factors factors = Factors::for_determinant(a);
    const Tensor pivots = diagonal(factors.lu);
    return Tensors{prod(sign(pivots), -1) * factors.parity(), sum(log(abs(pivots)), -1), factors.lu, factors.pivots};
  });
}

Tensors cholesky_of(const Tensor& a, bool is_upper, bool raises) {
  const auto [factor, info] = detail::unchecked_cholesky(is_upper ? transpose(squares(a)) : squares(a));
  return {is_upper ? transpose(factor) : factor, checked(info, raises)};
}

Tensor solved_by_cholesky(const Tensor& b, const Tensor& factor, bool is_upper) {
  return linalg::cho_solve(squares(factor), right_side(b, factor), {is_upper, false});
}

Tensor substituted(const Tensor& a, const Tensor& b, bool is_upper, bool is_left, bool has_unit_diagonal) {
  if (!is_left) return transpose(substituted(transpose(a), transpose(b), !is_upper, true, has_unit_diagonal));
  return linalg::solve_triangular(squares(a), right_side(b, a), {!is_upper, Transpose::None, has_unit_diagonal, false});
}

void add_triangular(Table& table) {
  table.add("linalg_cholesky_ex", cholesky_of);
  table.add("cholesky", [](const Tensor& a, bool is_upper) { return cholesky_of(a, is_upper, true)[0]; });
  table.add("cholesky_solve _cholesky_solve_helper", solved_by_cholesky);
  table.add("cholesky_inverse", [](const Tensor& factor, bool is_upper) {
    checked(Factors{squares(factor), {}}.info(), true);
    return solved_by_cholesky(eye(factor.size(-1), {factor.dtype(), factor.device()}), factor, is_upper);
  });
  // This is the one operation here that PyTorch hands negated views.
  table.add("linalg_solve_triangular",
            [](const Handle& a, const Handle& b, bool is_upper, bool is_left, bool has_unit_diagonal) {
              return substituted(value_of(a), value_of(b), is_upper, is_left, has_unit_diagonal);
            });
  table.add("triangular_solve",
            [](const Tensor& b, const Tensor& a, bool is_upper, bool is_transposed, bool has_unit_diagonal) {
              const Tensor x =
                  substituted(is_transposed ? transpose(a) : a, b, is_upper != is_transposed, true, has_unit_diagonal);
              Shape shape = x.shape();
              shape.back() = a.size(-1);
              return Tensors{x, detail::copied(broadcast_to(a, shape))};
            });
}

// The product of reflections is I - V T V^H with a triangular T, so that applying it takes only matrix products.
Tensor reflected(const Tensor& packed, const Tensor& scales, const Tensor& b, bool is_adjoint) {
  require(scales.ndim() == matrices(packed).ndim() - 1 && scales.dtype() == packed.dtype());
  require(std::equal(scales.shape().begin(), scales.shape().end() - 1, packed.shape().begin()));
  const Int count = scales.size(-1);
  require(count <= std::min(packed.size(-2), packed.size(-1)));
  const TensorOptions options{packed.dtype(), packed.device()};
  const Tensor v = tril(packed[{ellipsis, Slice{0, count}}], -1) + eye(packed.size(-2), count, options);
  const Tensor column = expand_dims(scales, -1);
  const Tensor t = substituted(column * matmul(adjoint(v), v), column * eye(count, options), true, true, true);
  return b - matmul(v, matmul(is_adjoint ? adjoint(t) : t, matmul(adjoint(v), right_side(b, packed))));
}

void add_orthogonal(Table& table) {
  table.add("linalg_qr", [](const Tensor& a, std::string_view mode) {
    require(mode == "reduced" || mode == "complete" || mode == "r");
    using enum linalg::QrMode;
    const auto [q, r] = linalg::qr(matrices(a), {mode == "r" ? R : mode == "complete" ? Complete : Reduced, false});
    return Tensors{q.defined() ? q : nothing(a.dtype(), a), r};
  });
  table.add("linalg_householder_product", [](const Tensor& packed, const Tensor& scales) {
    require(matrices(packed).size(-2) >= packed.size(-1));
    return reflected(packed, scales, eye(packed.size(-2), packed.size(-1), {packed.dtype(), packed.device()}), false);
  });
  table.add("ormqr", [](const Tensor& packed, const Tensor& scales, const Tensor& b, bool is_left, bool is_adjoint) {
    require(b.ndim() == matrices(packed).ndim());
    require(std::equal(b.shape().begin(), b.shape().end() - 2, packed.shape().begin()));
    return is_left ? reflected(packed, scales, b, is_adjoint)
                   : adjoint(reflected(packed, scales, adjoint(b), !is_adjoint));
  });
}

// Each of LAPACK's drivers leaves some results empty.
Tensors least_squares(const Tensor& a, const Tensor& given, std::optional<double> tolerance, std::string_view driver) {
  const bool has_vectors = holds_vectors(given, matrices(a));
  const bool uses_svd = driver == "gelsd" || driver == "gelss";
  require((has_vectors || given.ndim() == a.ndim()) &&
          (uses_svd || driver.empty() || driver == "gelsy" || driver == "gels"));
  require(a.numel() > 0 && given.numel() > 0 && tolerance.value_or(0) >= 0);
  linalg::RankOptions options;
  if (tolerance || driver == "gels") options.rtol = driver == "gels" ? 0 : tolerance.value_or(0);
  auto [x, residuals, rank, singular_values] =
      linalg::lstsq(a, right_side(has_vectors ? expand_dims(given, -1) : given, a), options);
  const bool has_residuals =
      a.size(-2) > a.size(-1) && (driver == "gels" || (uses_svd && all(rank == a.size(-1)).item<bool>()));
  const Tensor none = nothing(residuals.dtype(), a);
  return {has_vectors ? squeeze(x, -1) : x, has_residuals ? residuals : none,
          driver == "gels" ? nothing(int64, a) : rank.to(int64), uses_svd ? singular_values : none};
}

void add_spectral(Table& table) {
  table.add("_linalg_svd", [](const Tensor& a, bool is_full, bool wants_vectors) {
    if (!wants_vectors) return Tensors{nothing(a.dtype(), a), linalg::svdvals(matrices(a)), nothing(a.dtype(), a)};
    const auto [u, s, vh] = linalg::svd(matrices(a), {is_full});
    return Tensors{u, s, vh};
  });
  table.add("_linalg_eigh", [](const Tensor& a, std::string_view triangle, bool wants_vectors) {
    const linalg::EighOptions options{.lower = triangle == "L" || triangle == "l"};
    require(options.lower || triangle == "U" || triangle == "u");
    if (!wants_vectors) return Tensors{linalg::eigvalsh(squares(a), options), nothing(a.dtype(), a)};
    const auto [values, vectors] = linalg::eigh(squares(a), options);
    return Tensors{values, vectors};
  });
  table.add("linalg_eig", [](const Tensor& a) {
    const auto [values, vectors] = linalg::eig(squares(a));
    return Tensors{values, vectors};
  });
  table.add("_linalg_eigvals", [](const Tensor& a) { return linalg::eigvals(squares(a)); });
  table.add("linalg_lstsq", least_squares);
  table.add("linalg_matrix_exp", [](const Tensor& a) {
    require(kind_of(a.dtype()) >= 2);
    return linalg::expm(a, {false}).to(a.dtype());
  });
}

}  // namespace

void add_linalg(Table& table) {
  add_lu(table);
  add_triangular(table);
  add_orthogonal(table);
  add_spectral(table);
}

}  // namespace frit::aten
