#include <nanobind/stl/variant.h>

#include <frit/linalg.hpp>

#include "casters.hpp"

using namespace frit;
using namespace frit::linalg;

namespace {

using T = const Tensor&;
using Tolerance = decltype(RankOptions::rtol);

// A name's number in `NamedNorm`, or else the order as a number.
MatrixOrder order_of(std::optional<int> name, double number) {
  return name ? MatrixOrder(static_cast<NamedNorm>(*name)) : MatrixOrder(number);
}

template <class Function>
auto with_check(Function function) {
  return [function](T a, bool check) { return function(a, CheckOptions{check}); };
}

void bind_factorizations(nb::module_& m) {
  m.def(
      "lu_factor",
      [](T a, bool check) {
        const auto [packed, pivots] = lu_factor(a, {check});
        return Tensors{packed, pivots};
      },
      Waits());
  m.def(
      "lu",
      [](T a, bool check) {
        const auto [p, l, u] = lu(a, {check});
        return Tensors{p, l, u};
      },
      Waits());
  m.def("cholesky", [](T a, bool upper, bool check) { return cholesky(a, {upper, check}); }, Waits());
  m.def(
      "qr",
      [](T a, int mode, bool check) {
        const auto [q, r] = qr(a, {static_cast<QrMode>(mode), check});
        return std::pair(or_none(q), r);
      },
      Waits());
  m.def(
      "svd",
      [](T a, bool full, bool check) {
        const auto [u, s, vh] = svd(a, {full, check});
        return Tensors{u, s, vh};
      },
      Waits());
  m.def("svdvals", with_check(svdvals), Waits());
  m.def(
      "eigh",
      [](T a, const MaybeTensor& b, bool lower, bool check) {
        const auto [w, v] = eigh(a, {or_undefined(b), lower, check});
        return Tensors{w, v};
      },
      Waits());
  m.def(
      "eigvalsh",
      [](T a, const MaybeTensor& b, bool lower, bool check) { return eigvalsh(a, {or_undefined(b), lower, check}); },
      Waits());
  m.def(
      "eig",
      [](T a, const MaybeTensor& b, bool check) {
        const auto [w, v] = eig(a, {or_undefined(b), check});
        return Tensors{w, v};
      },
      Waits());
  m.def("eigvals", [](T a, const MaybeTensor& b, bool check) { return eigvals(a, {or_undefined(b), check}); }, Waits());
  m.def(
      "schur",
      [](T a, int output, bool check) {
        const auto [t, z] = schur(a, {static_cast<SchurForm>(output), check});
        return Tensors{t, z};
      },
      Waits());
  m.def(
      "qz",
      [](T a, T b, int output, bool check) {
        const auto [aa, bb, q, z] = qz(a, b, {static_cast<SchurForm>(output), check});
        return Tensors{aa, bb, q, z};
      },
      Waits());
}

void bind_solves(nb::module_& m) {
  m.def("solve", [](T a, T b, bool check) { return solve(a, b, {check}); }, Waits());
  m.def(
      "lu_solve",
      [](T packed, T pivots, T b, int trans, bool check) {
        return lu_solve({packed, pivots}, b, {static_cast<Transpose>(trans), check});
      },
      Waits());
  m.def(
      "cho_solve", [](T factor, T b, bool upper, bool check) { return cho_solve(factor, b, {upper, check}); }, Waits());
  m.def(
      "solve_triangular",
      [](T a, T b, bool lower, int trans, bool unit_diagonal, bool check) {
        return solve_triangular(a, b, {lower, static_cast<Transpose>(trans), unit_diagonal, check});
      },
      Waits());
  m.def(
      "solve_banded",
      [](std::int64_t lower, std::int64_t upper, T bands, T b, bool check) {
        return solve_banded({lower, upper}, bands, b, {check});
      },
      Waits());
  m.def(
      "lstsq",
      [](T a, T b, const Tolerance& rtol, bool check) {
        const auto [solution, residuals, rank, values] = lstsq(a, b, {rtol, check});
        return Tensors{solution, residuals, rank, values};
      },
      Waits());
  m.def("pinv", [](T a, const Tolerance& rtol, bool check) { return pinv(a, {rtol, check}); }, Waits());
  m.def("inv", with_check(inv), Waits());
}

void bind_measures(nb::module_& m) {
  m.def("det", with_check(det), Waits());
  m.def(
      "slogdet",
      [](T a, bool check) {
        const auto [direction, size] = slogdet(a, {check});
        return Tensors{direction, size};
      },
      Waits());
  m.def("matrix_rank", [](T a, const Tolerance& rtol, bool check) { return matrix_rank(a, {rtol, check}); }, Waits());
  m.def("trace", [](T a, std::int64_t offset, std::optional<DType> dtype) { return trace(a, {offset, dtype}); });
  m.def("vector_norm", [](T x, const AxisList& axes, double order, bool keepdims) {
    return vector_norm(x, to_axes(axes), {order, keepdims});
  });
  m.def(
      "matrix_norm",
      [](T a, std::optional<int> name, double number, bool keepdims, bool check) {
        return matrix_norm(a, {order_of(name, number), keepdims, check});
      },
      Waits());
  m.def(
      "norm",
      [](T x, const AxisList& axes, std::optional<int> name, double number, bool keepdims) {
        return norm(x, to_axes(axes), {order_of(name, number), keepdims});
      },
      Waits());
  m.def(
      "cond",
      [](T a, std::optional<int> name, double number, bool check) { return cond(a, {order_of(name, number), check}); },
      Waits());
}

}  // namespace

void bind_linalg(nb::module_& parent) {
  nb::module_ m = parent.def_submodule("linalg");
  bind_factorizations(m);
  bind_solves(m);
  bind_measures(m);
  m.def("adjoint", &adjoint).def("cross", &cross).def("outer", &outer);
  m.def("matrix_power", [](T a, std::int64_t n, bool check) { return matrix_power(a, n, {check}); }, Waits());
}
