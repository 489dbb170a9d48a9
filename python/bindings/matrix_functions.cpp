#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include <frit/decompositions.hpp>
#include <frit/matrix_functions.hpp>
#include <frit/polynomial.hpp>

#include "casters.hpp"

using namespace frit;
using namespace frit::linalg;

namespace {

using Tolerance = std::optional<double>;

// Both iterations always report their fit.
auto unpacked(const Tensor& middle, const Tensors& factors, const std::optional<Fit>& reported) {
  const Fit fit = reported.value_or(Fit());
  return std::tuple(middle, factors, std::tuple(fit.residual, fit.iterations, fit.converged));
}

void bind_functions(nb::module_ m) {
  m.def(
      "polar",
      [](const Tensor& a, int side, bool check) {
        const auto [u, p] = polar(a, {static_cast<PolarSide>(side), check});
        return std::pair(u, p);
      },
      Waits());
  m.def("expm", [](const Tensor& a, bool check) { return expm(a, {check}); }, Waits());
  m.def("logm", &logm, Waits()).def("sqrtm", &sqrtm, Waits()).def("signm", &signm, Waits());
  m.def("fractional_matrix_power", &fractional_matrix_power, Waits());
  // By value, so that Python gets a copy that it may keep.
  m.def(
      "funm", [](const Tensor& a, const std::function<Tensor(Tensor)>& function) { return funm(a, function); },
      Waits());
}

void bind_decompositions(nb::module_ m) {
  m.def("khatri_rao", &khatri_rao).def("mode_product", &mode_product);
  m.def(
      "hosvd",
      [](const Tensor& x, const Shape& ranks, std::int64_t batch_axes) {
        const Tucker parts = hosvd(x, ranks, {batch_axes});
        return std::pair(parts.core, parts.factors);
      },
      Waits());
  m.def(
      "tucker",
      [](const Tensor& x, const Shape& ranks, std::int64_t iterations, Tolerance tolerance, std::int64_t batch_axes) {
        const Tucker parts = tucker(x, ranks, {iterations, tolerance, batch_axes});
        return unpacked(parts.core, parts.factors, parts.fit);
      },
      Waits());
  m.def(
      "cp",
      [](const Tensor& x, std::int64_t rank, std::int64_t iterations, Tolerance tolerance, const Tensors& initial,
         std::uint64_t seed, std::int64_t batch_axes) {
        const Cp parts = cp(x, rank, {iterations, tolerance, initial, seed, batch_axes});
        return unpacked(parts.weights, parts.factors, parts.fit);
      },
      Waits());
  m.def(
      "tensor_train",
      [](const Tensor& x, const Shape& max_ranks, double tolerance, std::int64_t batch_axes) {
        return tensor_train(x, {max_ranks, tolerance, batch_axes}).cores;
      },
      Waits());
  m.def("from_tucker", [](const Tensor& core, const Tensors& factors) { return reconstruct(Tucker{core, factors}); });
  m.def("from_cp", [](const Tensor& weights, const Tensors& factors) { return reconstruct(Cp{weights, factors}); });
  m.def("from_tensor_train", [](const Tensors& cores) { return reconstruct(TensorTrain{cores}); });
}

void bind_polynomials(nb::module_ m) {
  m.def("polyval", &special::polyval).def("polymul", &special::polymul).def("from_roots", &special::from_roots);
  m.def("roots", &special::roots, Waits()).def("poly", &special::poly, Waits());
}

}  // namespace

void bind_matrix_functions(nb::module_& m) {
  bind_functions(m.def_submodule("matrix_functions"));
  bind_decompositions(m.def_submodule("decompositions"));
  bind_polynomials(m.def_submodule("polynomial"));
}
