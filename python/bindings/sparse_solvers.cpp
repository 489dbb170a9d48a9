#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include <frit/sparse/direct.hpp>
#include <frit/sparse/preconditioners.hpp>
#include <frit/sparse/solvers.hpp>
#include <frit/sparse/spectrum.hpp>

#include "casters.hpp"

using namespace frit;
using namespace frit::sparse;

namespace {

// By value, so that Python gets a copy that it may keep.
using Function = std::function<Tensor(Tensor)>;
using Count = std::optional<std::int64_t>;
// x0, rtol, atol, maxiter, the preconditioner and check.
using Common = std::tuple<MaybeTensor, double, double, Count, std::optional<LinearOperator>, bool>;

auto as_tuple(const Solution& found) { return std::tuple(found.x, found.iterations, found.residual, found.converged); }

void bind_operator(nb::module_& m) {
  nb::class_<LinearOperator>(m, "LinearOperator")
      .def(nb::init<const Matrix&>())
      .def(nb::init<const Tensor&>())
      .def("shape", &LinearOperator::shape)
      .def("dtype", &LinearOperator::dtype)
      .def("device", &LinearOperator::device)
      .def("matvec", &LinearOperator::matvec, Waits())
      .def("adjoint", &LinearOperator::adjoint, Waits());
  m.def(
      "function_operator",
      [](const Shape& shape, const Function& matvec, const std::optional<Function>& rmatvec, std::optional<DType> dtype,
         std::optional<Device> device) {
        return LinearOperator(shape, matvec, {rmatvec ? LinearFunction(*rmatvec) : nullptr, dtype, device});
      },
      Waits());
  m.def("jacobi_preconditioner", &jacobi_preconditioner, Waits());
  m.def("ilu", [](const Matrix& a, std::int64_t level) { return ilu(a, {level}); }, Waits());
  m.def("ichol", [](const Matrix& a, double shift) { return ichol(a, {shift}); }, Waits());
  m.def(
      "amg",
      [](const Matrix& a, double theta, std::int64_t max_coarse, std::int64_t degree) {
        return amg(a, {theta, max_coarse, degree});
      },
      Waits());
}

void bind_iterative(nb::module_& m) {
  for (const auto& [name, method] :
       {std::pair("cg", &cg), {"minres", &minres}, {"bicgstab", &bicgstab}, {"cgs", &cgs}, {"qmr", &qmr}}) {
    m.def(
        name,
        [solve = method](const LinearOperator& a, const Tensor& b, const Common& common) {
          const auto& [x0, rtol, atol, maxiter, preconditioner, check] = common;
          return as_tuple(solve(a, b, {or_undefined(x0), rtol, atol, maxiter, preconditioner, check}));
        },
        Waits());
  }
  m.def(
      "gmres",
      [](const LinearOperator& a, const Tensor& b, const Common& common, std::int64_t restart) {
        const auto& [x0, rtol, atol, maxiter, preconditioner, check] = common;
        return as_tuple(gmres(a, b, {or_undefined(x0), rtol, atol, restart, maxiter, preconditioner, check}));
      },
      Waits());
  m.def(
      "lgmres",
      [](const LinearOperator& a, const Tensor& b, const Common& common, std::int64_t inner, std::int64_t outer) {
        const auto& [x0, rtol, atol, maxiter, preconditioner, check] = common;
        return as_tuple(lgmres(a, b, {or_undefined(x0), rtol, atol, inner, outer, maxiter, preconditioner, check}));
      },
      Waits());
  for (const auto& [name, method] : {std::pair("jacobi", &jacobi), {"sor", &sor}}) {
    m.def(
        name,
        [solve = method](const Matrix& a, const Tensor& b, const Common& common, double omega) {
          const auto& [x0, rtol, atol, maxiter, preconditioner, check] = common;
          return as_tuple(solve(a, b, {or_undefined(x0), rtol, atol, maxiter, omega, check}));
        },
        Waits());
  }
}

void bind_spectrum(nb::module_& m) {
  for (const auto& [name, method] : {std::pair("eigsh", &eigsh), {"eigs", &eigs}}) {
    m.def(
        name,
        [find = method](const LinearOperator& a, std::int64_t k, std::optional<Scalar> sigma, int which,
                        const MaybeTensor& v0, Count ncv, Count maxiter, double tol) {
          const linalg::Eig found = find(a, {k, sigma, static_cast<Which>(which), or_undefined(v0), ncv, maxiter, tol});
          return std::pair(found.eigenvalues, found.eigenvectors);
        },
        Waits());
  }
  m.def(
      "svds",
      [](const LinearOperator& a, std::int64_t k, int which, const MaybeTensor& v0, Count ncv, Count maxiter,
         double tol) {
        const linalg::Svd found = svds(a, {k, static_cast<Which>(which), or_undefined(v0), ncv, maxiter, tol});
        return std::tuple(found.u, found.s, found.vh);
      },
      Waits());
}

void bind_direct(nb::module_& m) {
  nb::class_<Factorization>(m, "Factorization")
      .def("shape", &Factorization::shape)
      .def("nnz", &Factorization::nnz)
      .def(
          "solve",
          [](const Factorization& self, const Tensor& b, int trans) {
            return self.solve(b, {static_cast<linalg::Transpose>(trans)});
          },
          Waits())
      .def("inverse", &Factorization::inverse)
      .def("refactor", &Factorization::refactor, Waits());
  m.def("splu", &splu, Waits());
  m.def("cholesky", &sparse::cholesky, Waits());
  m.def("qr", &sparse::qr, Waits());
}

}  // namespace

void bind_sparse_solvers(nb::module_& m) {
  nb::module_ solvers = m.def_submodule("solvers");
  bind_operator(solvers);
  bind_iterative(solvers);
  bind_spectrum(solvers);
  bind_direct(solvers);
}
