#include <nanobind/stl/function.h>

#include <frit/custom_kernel.hpp>
#include <frit/transforms.hpp>

#include "casters.hpp"

using namespace frit;

namespace {

using MaybeTensors = std::vector<MaybeTensor>;
using Names = std::vector<std::string>;
// By value, so that Python gets copies that it may keep.
using Function = std::function<Tensor(Tensors)>;

template <class To, class From, class Convert>
To converted(const From& items, Convert convert) {
  To result;
  result.reserve(items.size());
  for (const auto& item : items) result.push_back(convert(item));
  return result;
}

Tensors with_undefined(const MaybeTensors& tensors) { return converted<Tensors>(tensors, or_undefined); }
MaybeTensors with_none(const Tensors& tensors) { return converted<MaybeTensors>(tensors, or_none); }

void bind_transforms(nb::module_& m) {
  m.def(
      "vjp",
      [](const Function& function, const Tensors& inputs, const MaybeTensor& cotangent) {
        const auto [value, gradients] = vjp(function, inputs, or_undefined(cotangent));
        return std::pair(value, with_none(gradients));
      },
      Waits());
  m.def(
      "jvp",
      [](const Function& function, const Tensors& inputs, const MaybeTensors& tangents) {
        const auto [value, tangent] = jvp(function, inputs, with_undefined(tangents));
        return std::pair(value, tangent);
      },
      Waits());
  m.def(
      "hvp",
      [](const Function& function, const Tensors& inputs, const MaybeTensors& vectors) {
        const auto [value, gradients] = hvp(function, inputs, with_undefined(vectors));
        return std::pair(value, with_none(gradients));
      },
      Waits());
  m.def(
      "jacobian", [](const Function& function, const Tensors& inputs) { return with_none(jacobian(function, inputs)); },
      Waits());
  m.def(
      "gradcheck",
      [](const Function& function, const Tensors& inputs, std::optional<double> eps, std::optional<double> atol,
         double rtol, int order) { gradcheck(function, inputs, {eps, atol, rtol, order}); },
      Waits());
}

void bind_custom_kernel(nb::module_& m) {
  nb::class_<CustomKernel>(m, "CustomKernel")
      .def("__init__",
           [](CustomKernel* self, const std::string& name, const Names& inputs, const Names& outputs,
              const Names& scalars, const Names& sources) {
             new (self) CustomKernel(
                 {name, inputs, outputs, scalars, sources.at(0), sources.at(1), sources.at(2), sources.at(3)});
           })
      .def(
          "run",
          [](const CustomKernel& kernel, const Tensors& inputs, const std::vector<std::pair<Shape, DType>>& outputs,
             const std::vector<Scalar>& scalars, std::optional<std::int64_t> threads, int group_size) {
            const auto wanted = converted<std::vector<KernelOutput>>(
                outputs, [](const auto& output) { return KernelOutput{output.first, output.second}; });
            return kernel(inputs, {wanted, scalars, threads, group_size});
          },
          Waits());
}

}  // namespace

void bind_autograd(nb::module_& m) {
  m.def(
      "grad",
      [](const Tensors& outputs, const Tensors& inputs, const MaybeTensors& seeds, bool retain, bool create,
         bool allow_unused) {
        return with_none(grad(outputs, inputs, {with_undefined(seeds), retain, create, allow_unused}));
      },
      Waits());
  nb::class_<HookHandle>(m, "HookHandle").def("remove", &HookHandle::remove);
  m.def("register_hook", [](const Tensor& x, const std::function<MaybeTensor(Tensor)>& hook) {
    return register_hook(x, [hook](const Tensor& gradient) { return or_undefined(hook(gradient)); });
  });
  m.def("with_gradient", [](const Tensors& outputs, const Tensors& inputs,
                            const std::function<MaybeTensors(Tensors, Tensors, Tensors)>& rule) {
    return with_gradient(outputs, inputs, [rule](const GradientCall& call) {
      return with_undefined(rule(call.inputs, call.outputs, call.gradients));
    });
  });
  m.def("checkpoint", [](const std::function<void(Tensors)>& run, const Tensors& inputs) {
    checkpoint(
        [run](const Tensors& arguments) {
          run(arguments);
          return Tensors();
        },
        inputs);
  });
  bind_transforms(m);
  bind_custom_kernel(m);
}
