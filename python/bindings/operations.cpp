#include <nanobind/stl/array.h>

#include <frit/ops.hpp>
#include <frit/random.hpp>

#include "casters.hpp"

using namespace frit;

namespace {

using Unary = Tensor (*)(const Tensor&);
using Binary = Tensor (*)(const Operand&, const Operand&);
using Reducer = Tensor (*)(const Tensor&, const Axes&, const ReduceOptions&);

template <class Function>
using Named = std::initializer_list<std::pair<const char*, Function>>;

#define NAMED(function) {#function, frit::function}

// Those that `tools/generate_elementwise.py` does not bind.
void bind_other_elementwise(nb::module_& m) {
  for (const auto& [name, function] : Named<Unary>{NAMED(relu), NAMED(sigmoid), NAMED(silu), NAMED(contiguous),
                                                   NAMED(real), NAMED(imag), NAMED(conj), NAMED(angle)}) {
    m.def(name, function);
  }
  m.def("where", &where)
      .def("make_complex", &make_complex)
      .def("bitcast", &bitcast)
      .def("isin", static_cast<Binary>(isin));
  m.def("nan_to_num", [](const Tensor& x, double nan, std::optional<double> high, std::optional<double> low) {
    return nan_to_num(x, {nan, high, low});
  });
  m.def("isclose", [](const Operand& a, const Operand& b, double rtol, double atol, bool equal_nan) {
    return isclose(a, b, {rtol, atol, equal_nan});
  });
  m.def("clip_below", [](const Tensor& x, const Operand& low) { return clip(x, low); });
  m.def("clip_above", [](const Tensor& x, const Operand& high) { return clip(x, std::nullopt, high); });
}

void bind_reductions(nb::module_& m) {
  for (const auto& [name, function] : Named<Reducer>{NAMED(logsumexp), NAMED(count_nonzero), NAMED(median), NAMED(mean),
                                                     NAMED(max), NAMED(min), NAMED(any), NAMED(all)}) {
    m.def(
        name,
        [function](const Tensor& x, const AxisList& axes, bool keep) { return function(x, to_axes(axes), {keep}); },
        nb::arg(), nb::arg().none(), nb::arg());
  }
  for (const auto& [name, function] : Named<decltype(&sum)>{NAMED(sum), NAMED(prod)}) {
    m.def(name, [function](const Tensor& x, const AxisList& axes, bool keep, std::optional<DType> dtype) {
      return function(x, to_axes(axes), {keep, dtype});
    });
  }
  for (const auto& [name, function] : Named<decltype(&cumsum)>{NAMED(cumsum), NAMED(cumprod)}) {
    m.def(name, [function](const Tensor& x, std::int64_t axis, std::optional<DType> dtype, bool initial) {
      return function(x, axis, {dtype, initial});
    });
  }
  for (const auto& [name, function] : Named<decltype(&var)>{NAMED(var), NAMED(stddev)}) {
    m.def(
        name,
        [function](const Tensor& x, const AxisList& axes, double correction, bool keep) {
          return function(x, to_axes(axes), {correction, keep});
        },
        nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  }
  for (const auto& [name, function] : Named<decltype(&argmax)>{NAMED(argmax), NAMED(argmin)}) {
    m.def(
        name,
        [function](const Tensor& x, std::optional<std::int64_t> axis, bool keep) { return function(x, axis, {keep}); },
        nb::arg(), nb::arg().none(), nb::arg());
  }
}

void bind_arrays(nb::module_& m) {
  m.def("full", &full).def("linspace", &linspace);
  m.def("eye", nb::overload_cast<std::int64_t, std::int64_t, std::int64_t, const TensorOptions&>(&eye));
  m.def("arange", nb::overload_cast<Scalar, Scalar, Scalar, const TensorOptions&>(&arange));
  m.def("manual_seed", &manual_seed)
      .def("multinomial", &multinomial)
      .def("uniform", &uniform)
      .def("normal", &normal)
      .def("randint", &randint)
      .def("dropout", &dropout);
  m.def("reshape", &reshape)
      .def("flatten", &flatten)
      .def("expand_dims", &expand_dims)
      .def("permute_dims", &permute_dims);
  m.def("transpose", &transpose).def("broadcast_to", &broadcast_to).def("concat", &concat).def("stack", &stack);
  m.def("gather", &gather).def("take", &take).def("matmul", &matmul);
  m.def(
      "squeeze", [](const Tensor& x, const AxisList& axes) { return squeeze(x, to_axes(axes)); }, nb::arg(),
      nb::arg().none());
}

void bind_functional(nb::module_& m) {
  m.def("leaky_relu", &leaky_relu).def("softmax", &softmax).def("log_softmax", &log_softmax);
  m.def("gelu",
        [](const Tensor& x, bool with_tanh) { return gelu(x, {with_tanh ? Approximate::Tanh : Approximate::None}); });
  nb::enum_<Reduction>(m, "Reduction")
      .value("none", Reduction::None)
      .value("mean", Reduction::Mean)
      .value("sum", Reduction::Sum);
  m.def("mse_loss",
        [](const Tensor& x, const Tensor& target, Reduction reduction) { return mse_loss(x, target, {reduction}); });
  m.def(
      "cross_entropy",
      [](const Tensor& x, const Tensor& target, const MaybeTensor& weight, std::int64_t ignored, Reduction reduction,
         double smoothing) { return cross_entropy(x, target, {or_undefined(weight), ignored, reduction, smoothing}); },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
  m.def(
      "linear",
      [](const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias) {
        return linear(x, weight, bias.value_or(Tensor()));
      },
      nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace

void bind_operations(nb::module_& m) {
  bind_elementwise(m);
  bind_other_elementwise(m);
  bind_reductions(m);
  bind_arrays(m);
  bind_functional(m);
}
